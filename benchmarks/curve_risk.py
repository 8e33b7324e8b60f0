"""One-day VaR along the curve: spreads by rank, random books, and a short curve against a full one.

Usage: python -m benchmarks.curve_risk {ranks,random,short} --data DIRECTORY
The directory needs wti, brent, jet, gasoline and diesel, with their curves and OVX.
"""

import argparse
import contextlib
import datetime as dt
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast import api
from oilcast.context import Context
from oilcast.environment import create_context
from oilcast.evaluation.metrics import crps
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.markets.curves import Curve
from oilcast.markets.periods import MONTH
from oilcast.models.levels import LEVELS
from oilcast.reporting.terminal import format_table
from oilcast.risk.book.position import Book, Instrument, Position
from oilcast.risk.valuation import MarketState
from oilcast.services.book.request import BookRequest, load_state
from oilcast.services.book.risk import backtest_risk, measure_risk

MARKETS = ("wti", "brent", "jet", "gasoline", "diesel")
RANK_BOOKS = {  # barrels by market and rank, where 0 is spot
    "2 less 3": {("wti", 2): 1, ("wti", 3): -1},
    "6, 7, 8 butterfly": {("wti", 6): 1, ("wti", 7): -2, ("wti", 8): 1},
    "11 less 12": {("wti", 11): 1, ("wti", 12): -1},
    "3 less 15": {("wti", 3): 1, ("wti", 15): -1},
    "21 less 33": {("wti", 21): 1, ("wti", 33): -1},
    "WTI inventory less 1": {("wti", 0): 1, ("wti", 1): -1},
    "WTI inventory less 2": {("wti", 0): 1, ("wti", 2): -1},
    "Brent inventory less 2": {("brent", 0): 1, ("brent", 2): -1},
    "jet less diesel 3": {("jet", 0): 1, ("diesel", 3): -1},
    "WTI 6 less Brent 6": {("wti", 6): 1, ("brent", 6): -1},
}
INSTRUMENTS: tuple[Instrument, ...] = ("spot", "future", "swap", "call", "put")
SCALED_WINDOW, SCALED_BURN_IN, SCALED_HALF_LIFE = 1000, 250, 15


def create_rank_book(barrels: dict[tuple[str, int], int], state: MarketState) -> Book:
    positions = []
    for row, ((market, rank), quantity) in enumerate(barrels.items()):
        month = state.get_curve(market).get_prompt_months(np.array([state.date]))[0] + (rank - 1) * MONTH
        position = Position(row, f"{market} {rank}", market, "spot", quantity)
        positions.append(replace(position, instrument="future", start=month, end=month) if rank else position)
    return Book(tuple(positions))


def create_random_book(seed: int, state: MarketState) -> Book:
    """Two to six positions in one to three markets, with strips of up to six months."""
    generator, positions = np.random.default_rng(seed), []
    markets = generator.choice(MARKETS, generator.integers(1, 4), replace=False).tolist()
    for row in range(generator.integers(2, 7)):
        market = str(generator.choice(markets))
        instrument = INSTRUMENTS[generator.choice(len(INSTRUMENTS))]
        position = Position(row, str(row), market, instrument, 1000.0 * generator.integers(-50, 51))
        start = state.date.astype("datetime64[M]") + generator.integers(3, 12) * MONTH
        price = state.get_curve(market).price_contracts(np.array(state.date), np.array(start))
        if instrument != "spot":
            end = start if instrument == "future" else start + generator.integers(6) * MONTH
            position = replace(
                position, start=start, end=end, strike=float(price) * generator.uniform(0.8, 1.2)
            )
        positions.append(position)
    return Book(tuple(positions))


def compare_with_scaled_history(table: pd.DataFrame) -> float:
    """CRPS over that of the book's own past P&L, scaled by its recent mean absolute value."""
    scales = table["actual"].abs().ewm(halflife=SCALED_HALF_LIFE).mean().shift().to_numpy()
    errors, table = table["actual"].to_numpy() / scales, table.iloc[SCALED_BURN_IN:]
    scaled = table.copy()
    scaled[QUANTILE_COLUMNS] = [
        scales[row] * np.quantile(errors[max(row - SCALED_WINDOW, SCALED_HALF_LIFE) : row], LEVELS)
        for row in table.index
    ]
    return float(crps(table).mean() / crps(scaled).mean())


def backtest_books(context: Context, books: dict[str, Book], start: dt.date, end: dt.date) -> Iterator[dict]:
    for name, book in books.items():
        result = backtest_risk(BookRequest(context, book, end), 1, start, end)
        scores = result.scores.set_index("model")
        yield {
            "book": name,
            "exceeded_percent": 100 * scores["exceeded_long"].iloc[0],
            "opposite_percent": 100 * scores["exceeded_short"].iloc[0],
            "crps_over_historical": scores["crps"].iloc[0] / scores["crps"]["historical"],
            "over_filtered": scores["crps"].iloc[0] / scores["crps"]["filtered_historical"],
            "over_scaled": compare_with_scaled_history(result.table),
        }


def compare_short_curves(context: Context, start: dt.date, end: dt.date) -> pd.DataFrame:
    """VaR with no curve, and with one of 1 and 20 days, over that with its full history, once a year."""
    records = []
    for date in pd.date_range(start, end, freq="WOM-2WED")[5::12].date:
        snapshot, state = context.snapshot.as_of(date, context.params), load_state(context, MARKETS, date)
        books = {name: create_rank_book(barrels, state) for name, barrels in RANK_BOOKS.items()}
        for day_count in (None, 0, 1, 20):
            curves = {
                market: Curve.from_frame(curve.to_frame().query(f"date >= '{curve.dates[-day_count]}'"))
                if day_count
                else curve
                for market, curve in snapshot.curves.items()
                if day_count != 0
            }
            shortened = replace(context, data=replace(snapshot, curves=curves))
            for name, book in books.items():
                var = (
                    measure_risk(BookRequest(shortened, book, date, model="garch"), [1]).table["var"].iloc[-1]
                )
                records.append((name, date, "full" if day_count is None else f"{day_count} days", var))
    table = pd.DataFrame(records, columns=["book", "date", "days", "var"])
    table = table.pivot(index=["book", "date"], columns="days", values="var")
    ratios = table.div(table.pop("full"), axis=0).groupby("book").agg(["min", "median", "max"])
    return ratios.set_axis(ratios.columns.map(": ".join), axis=1).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["ranks", "random", "short"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--start", type=dt.date.fromisoformat, default=dt.date(2016, 1, 1))
    parser.add_argument("--end", type=dt.date.fromisoformat, default=dt.date(2025, 9, 10))
    parser.add_argument("--books", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="that of the first random book")
    arguments = parser.parse_args()
    data, start, end = arguments.data.resolve(), arguments.start, arguments.end
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        api.init(Path(directory))  # a workspace, for its cache of fits
        state = load_state(context := create_context(data), MARKETS, end)
        seeds = range(arguments.seed, arguments.seed + arguments.books)
        if arguments.benchmark == "short":
            table = compare_short_curves(context, start, end)
        elif arguments.benchmark == "ranks":
            books = {name: create_rank_book(barrels, state) for name, barrels in RANK_BOOKS.items()}
            table = pd.DataFrame(backtest_books(context, books, start, end))
        else:
            books = {f"random {seed}": create_random_book(seed, state) for seed in seeds}
            table = pd.DataFrame(backtest_books(context, books, start, end))
    print(
        format_table(table),
        format_table(table.describe().loc[["min", "mean", "max"]].reset_index()),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
