"""The speed of valuation against a QuantLib loop, and replays of the P&L of 2020 and 2022.

Usage: python -m benchmarks.valuation {speed,pnl} --data DIRECTORY
The directory needs wti, brent, diesel and jet, the first three's curves, and ovx. Times are CPU seconds.
"""

import argparse
import datetime as dt
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import QuantLib as ql

from oilcast.context import Context
from oilcast.environment import create_context
from oilcast.markets.periods import DAY, MONTH
from oilcast.reporting.terminal import format_table
from oilcast.risk.book.position import Book
from oilcast.risk.book.reader import read_positions
from oilcast.risk.valuation import MarketState, Underlying
from oilcast.services.book.pnl import explain_pnl
from oilcast.services.book.request import BookRequest, load_state
from oilcast.services.book.value import value_book

DATE = dt.date(2025, 9, 12)
MARKETS = {"wti": "bbl", "brent": "bbl", "diesel": "gal", "jet": "gal"}
INSTRUMENTS = ("swap", "call", "put", "collar")


def create_random_book(state: MarketState, position_count: int) -> Book:
    """Swaps, calls, puts and collars of 1 to 12 months, in the next two years, struck within 20% of spot."""
    generator, origin, records = np.random.default_rng(0), np.array(state.date), []
    prices = {market: float(state.get_curve(market).price_spot(origin, origin)) for market in MARKETS}
    for index in range(position_count):
        market, instrument = generator.choice(list(MARKETS)), generator.choice(INSTRUMENTS)
        start = state.date.astype("datetime64[M]") + generator.integers(1, 13) * MONTH
        strike = prices[market] * generator.uniform(0.8, 1.2)
        strikes = (
            {"floor": 0.9 * strike, "ceiling": 1.1 * strike} if instrument == "collar" else {"strike": strike}
        )
        records.append(
            {"name": str(index), "market": market, "instrument": instrument, "unit": MARKETS[market]}
            | {"quantity": generator.choice([-1000, 1000]), "start": str(start)}
            | {"end": str(start + generator.integers(12) * MONTH), **strikes}
        )
    return read_positions(records)


def value_with_quantlib(book: Book, state: MarketState) -> np.ndarray:
    """Value, delta, gamma, vega and theta by position.

    QuantLib gets each month's forward price, fixing dates and volatility from oilcast, and builds one engine
    for each. Its Turnbull-Wakeman engine gives delta and gamma. Vega and theta take one revaluation each.
    """
    ql.Settings.instance().evaluationDate = today = ql.Date.from_date(state.date.item())
    day_counter = ql.Actual365Fixed()
    zero_rates = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, day_counter))

    @cache
    def get_month(market: str, month: np.datetime64) -> tuple:
        forwards = state.price_underlyings([Underlying(market, state.get_swap_kind(market), month)])
        volatility = state.get_term_structure(market).compute_volatilities(forwards.mean_years)[0]
        engines = [
            ql.TurnbullWakemanAsianEngine(
                ql.BlackScholesMertonProcess(
                    ql.QuoteHandle(ql.SimpleQuote(forwards.averages[0])),
                    zero_rates,
                    zero_rates,
                    ql.BlackVolTermStructureHandle(
                        ql.BlackConstantVol(date, ql.NullCalendar(), sigma, day_counter)
                    ),
                )
            )
            for date, sigma in ((today, volatility), (today, volatility + 0.01), (today + 1, volatility))
        ]
        dates = ql.DateVector(
            [ql.Date.from_date(day) for day in forwards.dates[forwards.weights > 0].tolist()]
        )
        discount = float(state.compute_discounts((month + MONTH).astype("datetime64[D]") - DAY))
        return float(forwards.averages[0]), discount, dates, ql.EuropeanExercise(dates[-1]), engines

    rows, daily_rate = [], (1 + state.get_interest_rate()) ** (1 / 365) - 1
    for position in book.positions:
        value = delta = gamma = vega = theta = 0.0
        for month in position.months:
            forward, discount, dates, exercise, engines = get_month(position.market, month)
            for weight, sign, strike, _ in position.payoffs:
                size = weight * position.quantity * discount
                if not sign:
                    value, delta = value + size * (forward - (strike or 0)), delta + size
                    continue
                payoff = ql.PlainVanillaPayoff(ql.Option.Call if sign > 0 else ql.Option.Put, strike)
                option = ql.DiscreteAveragingAsianOption(
                    ql.Average.Arithmetic, 0.0, 0, dates, payoff, exercise
                )
                option.setPricingEngine(engines[0])
                price = option.NPV()
                value, delta, gamma = (
                    value + size * price,
                    delta + size * option.delta(),
                    gamma + size * option.gamma(),
                )
                option.setPricingEngine(engines[1])
                vega += size * (option.NPV() - price)
                option.setPricingEngine(engines[2])
                theta += size * (option.NPV() - price)
        rows.append((value, delta, gamma, vega, theta + daily_rate * value))
    return np.array(rows)


def measure_call[Value](function: Callable[[], Value]) -> tuple[float, Value]:
    seconds = []
    for _ in range(3):
        start_time, result = time.process_time(), function()
        seconds.append(time.process_time() - start_time)
    return median(seconds), result


def measure_speed(context: Context) -> pd.DataFrame:
    """From a book that has been read and market data that has been loaded, on both sides."""
    state, records = load_state(context, MARKETS, DATE), []
    for position_count in (1000, 10_000):
        book = create_random_book(state, position_count)
        seconds, result = measure_call(lambda book=book: value_book(BookRequest(context, book, DATE)))
        peer_seconds, expected = measure_call(lambda book=book: value_with_quantlib(book, state))
        actual = result.table[["value", "vega", "theta"]].to_numpy()[:-1]
        errors = np.abs(actual - expected[:, [0, 3, 4]]).sum(axis=0) / np.abs(actual).sum(axis=0)
        records.append((position_count, seconds, peer_seconds, peer_seconds / seconds, *errors))
    columns = ["positions", "oilcast", "quantlib", "ratio", "value_error", "vega_error", "theta_error"]
    return pd.DataFrame(records, columns=columns)


def replay_years(context: Context) -> pd.DataFrame:
    """The unexplained rest as a percentage of each day's change, for a random book and an airline's."""
    records = []
    for year in (2020, 2022):
        start, end = dt.date(year - 1, 12, 31), dt.date(year, 12, 31)
        state, period = load_state(context, MARKETS, start), {"start": year, "end": year + 1}
        price = float(
            state.get_curve("brent").price_contracts(
                np.array(state.date), np.array(f"{year}-12", "datetime64[M]")
            )
        )
        airline = [
            {"name": "fuel", "market": "jet", "instrument": "physical", "quantity": -100_000},
            {"name": "swap", "market": "brent", "instrument": "swap", "quantity": 50_000, "strike": price},
            {"name": "collar", "market": "brent", "instrument": "collar", "quantity": 30_000}
            | {"floor": 0.85 * price, "ceiling": 1.15 * price},
        ]
        books = {
            "airline": read_positions([row | period for row in airline]),
            "random": create_random_book(state, 50),
        }
        for name, book in books.items():
            start_time = time.process_time()
            days = explain_pnl(BookRequest(context, book), start, end).table.iloc[:-1]
            seconds = time.process_time() - start_time
            days = days[days["change"] != 0]
            shares = 100 * (days["unexplained"] / days["change"]).abs()
            records.append(
                (year, name, len(days), shares.median(), shares.max(), (shares > 2).sum(), seconds)
            )
    return pd.DataFrame(
        records, columns=["year", "book", "days", "median", "maximum", "days_over_2", "seconds"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "pnl"])
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    function = measure_speed if arguments.measure == "speed" else replay_years
    print(format_table(function(create_context(arguments.data))))


if __name__ == "__main__":
    main()
