"""Paths as a table, and the probability that they touch a price."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, get_period_end, to_days
from oilcast.results import Column, Result, Table
from oilcast.risk.notes import describe_origins
from oilcast.simulation.conditioning import add_scenario_end_dates, condition_paths, simulate_table_paths
from oilcast.simulation.copula import compute_quantiles
from oilcast.simulation.factors import CURVE_RANKS, Models, find_rows, get_joint_origin
from oilcast.simulation.paths import MarketPaths, get_last_date, simulate_paths
from oilcast.simulation.scenarios import Scenario, get_shocked_price, parse_scenarios

MIN_SIMULATED_PATHS = 256  # a smaller request takes a subset, since ranks need a large sample
MAX_DAYS = 750
MAX_CONTRACTS = 36
MAX_ROWS = 30_000_000
SUMMARY_LEVELS = np.array([0.025, 0.1, 0.5, 0.9, 0.975])
TOUCH_COLUMNS = ["market", "price", "direction", "date", "probability", "sampling_error"]


@dataclass(frozen=True, kw_only=True)
class SimulationResult(Result):
    table: pd.DataFrame  # path, date, market, price; with contracts also contract, empty for spot
    summary: pd.DataFrame  # each market's distribution on the last date
    touches: pd.DataFrame
    origin: dt.date

    def describe_tables(self) -> list[Table]:
        labels = {"last": "last", "mean": "mean"} | {
            f"q{level:g}": f"{100 * level:g}%" for level in SUMMARY_LEVELS
        }
        summary_columns = [Column("market", "market"), Column("unit", "unit")]
        summary_columns += [Column(name, label, "price") for name, label in labels.items()]
        title = f"Prices on {self.summary['date'].iloc[0].date()}, from {self.table['path'].iloc[-1]:,} paths"
        touch_columns = [
            Column("market", "market"),
            Column("direction", "closes at or"),
            Column("price", "price", "price"),
            Column("date", "by", "date"),
            Column("probability", "probability", "percent"),
            Column("sampling_error", "sampling error", "percent"),
        ]
        touches = [Table("touches", "Touches", self.touches, touch_columns)] if len(self.touches) else []
        return [
            Table("paths", "Paths", self.table, ()),
            Table("summary", title, self.summary, summary_columns),
            *touches,
        ]


def parse_touches(texts: str | Sequence[str]) -> tuple[Scenario, ...]:
    """Barriers have the syntax of scenarios. A date ends the period in which one is watched."""
    try:
        return parse_scenarios(texts)
    except OilcastError as error:
        raise OilcastError(str(error).replace("scenario=", "touch=")) from None


def simulate_markets(
    models: Models,
    markets: Sequence[str],
    *,
    path_count: int = 1000,
    day_count: int = 21,
    contract_count: int = 0,
    scenarios: Sequence[Scenario] = (),
    touches: Sequence[Scenario] = (),
    seed: int = 0,
) -> SimulationResult:
    """Paths over the next `day_count` days on which any of `markets` trades.

    A market that is closed on a date keeps its last price, and a weekly or monthly one has its period's.
    """
    for name, value, low, high in (
        ("paths", path_count, 1, MAX_ROWS),
        ("days", day_count, 1, MAX_DAYS),
        ("contracts", contract_count, 0, MAX_CONTRACTS),
    ):
        if not low <= value <= high:
            raise OilcastError(f"{name}={value} is out of range; expected {low} to {high:,}.")
    if (row_count := path_count * day_count * len(markets) * (1 + contract_count)) > MAX_ROWS:
        raise OilcastError(
            f"paths={path_count:,} and days={day_count} give {row_count:,} rows; the limit is {MAX_ROWS:,}."
        )
    origin = get_joint_origin(models[market].history for market in markets)
    dates = _list_dates(models, markets, origin, day_count)
    end_dates = add_scenario_end_dates(dict.fromkeys(markets, dates[-1]), models, scenarios)
    max_rank = next((rank for rank in CURVE_RANKS if rank >= contract_count), np.inf) if contract_count else 0
    paths = simulate_paths(
        models, end_dates, max(path_count, MIN_SIMULATED_PATHS), seed, dict.fromkeys(markets, max_rank)
    )
    shifts = condition_paths(paths, models, scenarios)
    last_prices = {market: get_shocked_price(models[market].history, shifts) for market in markets}
    spot_prices = {market: _get_spot_prices(paths[market], dates) for market in markets}
    summary = pd.DataFrame(
        {
            "market": markets,
            "unit": [models[market].unit or "" for market in markets],
            "last": list(last_prices.values()),
            "date": dates[-1],
            "mean": [prices[-1].mean(dtype=float) for prices in spot_prices.values()],
        }
    )
    final_prices = np.array([prices[-1] for prices in spot_prices.values()])
    summary[[f"q{level:g}" for level in SUMMARY_LEVELS]] = compute_quantiles(final_prices, SUMMARY_LEVELS)
    touch_table = pd.DataFrame(
        [_compute_touch(touch, models, last_prices, spot_prices, dates) for touch in touches],
        columns=TOUCH_COLUMNS,
    )
    table = _build_table(paths, spot_prices, dates, path_count, contract_count)
    return SimulationResult(
        table=table,
        summary=summary,
        touches=touch_table,
        origin=origin.item(),
        notes=tuple(describe_origins(models, markets)),
    )


def add_touch_probabilities(
    table: pd.DataFrame, models: Models, barrier: float, scenarios: Sequence[Scenario] = (), seed: int = 0
) -> pd.DataFrame:
    """A live forecast table with `chance_touch`: the probability of reaching `barrier` by a target."""
    if not np.isfinite(barrier):
        raise OilcastError(f"touch={barrier} is invalid; expected a finite number.")
    paths = simulate_table_paths(table, models, scenarios, seed)
    shifts, probabilities = condition_paths(paths, models, scenarios), np.empty(len(table))
    for market, row_indices in table.groupby("market").indices.items():
        market_paths = paths[str(market)]
        is_above = barrier >= get_shocked_price(market_paths.history, shifts)
        steps = market_paths.find_steps(to_days(table["target"])[row_indices])
        probabilities[row_indices] = _compute_touch_probabilities(market_paths.prices, barrier, is_above)[
            steps
        ]
    columns = pd.DataFrame({"touch": barrier, "chance_touch": probabilities}, table.index)
    return pd.concat([table, columns], axis=1)


def _list_dates(models: Models, markets: Sequence[str], origin: np.datetime64, day_count: int) -> np.ndarray:
    days = origin + np.arange(1, 7 * day_count + 15) * DAY
    calendars = [models[market].history.calendar for market in markets]
    is_open = [
        calendar.count_steps(days - DAY, days) > 0 for calendar in calendars if calendar.frequency == "daily"
    ]
    dates = days[np.any(is_open, axis=0) if is_open else np.is_busday(days)][:day_count]
    for market in markets:
        history = models[market].history
        if dates[-1] > (last_date := get_last_date(history)):
            reachable_count = int((dates <= last_date).sum())
            fix = f"expected at most {reachable_count}" if reachable_count else "update it or leave it out"
            raise OilcastError(
                f"days={day_count} reaches {dates[-1]}, but {market}, which ends on {history.dates[-1]}, "
                f"is forecast to {last_date} only; {fix}."
            )
    return dates


def _get_spot_prices(paths: MarketPaths, dates: np.ndarray) -> np.ndarray:
    """By date and path."""
    history, steps = paths.history, paths.find_steps(dates)
    prices = np.empty((len(dates), paths.prices.shape[1]), np.float32)
    prices[steps >= 0] = paths.prices[steps[steps >= 0]]
    known_rows = find_rows(history, get_period_end(dates[steps < 0], history.frequency))
    prices[steps < 0] = history.prices[known_rows, None]
    return prices


def _compute_touch(
    touch: Scenario,
    models: Models,
    last_prices: Mapping[str, float],
    spot_prices: Mapping[str, np.ndarray],
    dates: np.ndarray,
) -> tuple[str, float, str, np.datetime64, float, float]:
    if touch.market not in spot_prices:
        raise OilcastError(f"touch={touch} names a market that is not simulated: {', '.join(spot_prices)}.")
    history, end = models[touch.market].history, np.datetime64(touch.date or dates[-1], "D")
    if not dates[0] <= end <= dates[-1]:
        raise OilcastError(f"touch={touch} is out of range; expected a date from {dates[0]} to {dates[-1]}.")
    barrier, prices = touch.get_price(history, "touch"), spot_prices[touch.market][dates <= end]
    is_above = barrier >= last_prices[touch.market]
    probability = float(_compute_touch_probabilities(prices, barrier, is_above)[-1])
    sampling_error = (probability * (1 - probability) / prices.shape[1]) ** 0.5
    return touch.market, barrier, "above" if is_above else "below", end, probability, sampling_error


def _compute_touch_probabilities(prices: np.ndarray, barrier: float, is_above: bool) -> np.ndarray:
    """For each row of `prices`, the fraction of paths that have reached `barrier` by then."""
    return np.logical_or.accumulate(prices >= barrier if is_above else prices <= barrier).mean(axis=1)


def _build_table(
    paths: Mapping[str, MarketPaths],
    spot_prices: Mapping[str, np.ndarray],
    dates: np.ndarray,
    path_count: int,
    contract_count: int,
) -> pd.DataFrame:
    """Rows in order of path, date, market and contract."""
    shape = (path_count, len(dates), len(spot_prices), 1 + contract_count)
    prices = np.empty(shape)
    months = np.full(shape[1:], np.datetime64("NaT", "M"))
    for market_index, (market, market_prices) in enumerate(spot_prices.items()):
        market_paths, curve = paths[market], paths[market].history.forward_curve
        prices[:, :, market_index, 0] = market_prices[:, :path_count].T
        offsets = np.arange(contract_count).astype("timedelta64[M]")
        months[:, market_index, 1:] = curve.get_prompt_months(dates)[:, None] + offsets
        for date_index, step in enumerate(market_paths.find_steps(dates) if contract_count else ()):
            for rank, month in enumerate(months[date_index, market_index, 1:], 1):
                prices[:, date_index, market_index, rank] = (
                    market_paths.price_contract(step, month)[:path_count]
                    if step >= 0
                    else curve.price_contracts(np.array(market_paths.history.dates[-1]), np.array(month))
                )

    def broadcast_column(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, shape).ravel()

    market_codes = broadcast_column(np.arange(len(spot_prices), dtype=np.int16)[:, None])
    columns = {
        "path": broadcast_column(np.arange(1, path_count + 1, dtype=np.int32)[:, None, None, None]),
        "date": broadcast_column(dates.astype("datetime64[s]")[:, None, None]),
        "market": pd.Categorical.from_codes(market_codes, pd.Index(list(spot_prices))),
    }
    if contract_count:
        codes, labels = pd.factorize(
            pd.Series(months.astype(str).ravel()).mask(np.isnat(months).ravel()), sort=True
        )
        columns["contract"] = pd.Categorical.from_codes(
            broadcast_column(codes.astype(np.int16).reshape(shape[1:])), labels
        )
    # Paths are held in single precision, whose further digits are noise.
    return pd.DataFrame(columns | {"price": np.round(prices, 5, out=prices).ravel()}, copy=False)
