"""Paths and forecast tables under scenarios."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oilcast.features.returns import from_log, to_log
from oilcast.forecasting.table import QUANTILE_COLUMNS, get_quantiles
from oilcast.markets.periods import DAY, get_period_end, to_days
from oilcast.simulation.copula import assign_by_rank, compute_quantiles
from oilcast.simulation.factors import (
    SPOT,
    Factor,
    Models,
    compute_rank_weights,
    compute_spot_weights,
    get_joint_origin,
)
from oilcast.simulation.paths import MarketPaths, simulate_paths
from oilcast.simulation.scenarios import (
    SHOCK_DAYS,
    Scenario,
    compute_log_shifts,
    estimate_factor_shifts,
    get_shocked_price,
    shift_prices,
    validate_scenarios,
)

LAG_DECAY_DAYS = 7  # the time constant with which a market that lags a dated scenario follows it
TABLE_PATH_COUNT = 8192


def add_scenario_end_dates(
    end_dates: Mapping[str, np.datetime64], models: Models, scenarios: Sequence[Scenario]
) -> dict[str, np.datetime64]:
    """`end_dates`, extended so that the paths reach every dated scenario."""
    validate_scenarios(scenarios, models)
    extended = dict(end_dates)
    for scenario in scenarios:
        if scenario.date:
            date = np.datetime64(scenario.date)
            extended[scenario.market] = max(extended.get(scenario.market, date), date)
    return extended


def condition_paths(
    paths: Mapping[str, MarketPaths], models: Models, scenarios: Sequence[Scenario]
) -> dict[Factor, float]:
    """Move the paths, in place, by the shocks, and then onto the dated prices. Returns the shocks' shifts."""
    shifts = {}
    if shocks := [scenario for scenario in scenarios if scenario.date is None]:
        shifts = compute_log_shifts(models, paths, shocks)
        for market_paths in paths.values():
            _apply_shocks(market_paths, shifts)
    if dated := [scenario for scenario in scenarios if scenario.date]:
        _apply_dated_prices(paths, models, dated)
    return shifts


def _apply_dated_prices(
    paths: Mapping[str, MarketPaths], models: Models, scenarios: Sequence[Scenario]
) -> None:
    """Matheron's rule: regress every price on the constrained ones across paths, and add the residuals.

    After the last scenario's date the mean change fades along the curve, as a shock on that date would.
    """
    constrained, residuals = [], []
    for scenario in (scenarios := sorted(scenarios, key=lambda scenario: str(scenario.date))):
        market_paths = paths[scenario.market]
        history, step = (
            market_paths.history,
            market_paths.find_steps(np.array([scenario.date], "datetime64[D]"))[0],
        )
        logs = to_log(market_paths.prices[step].astype(float), history.floors[-1])
        constrained.append(logs - logs.mean())
        residuals.append(to_log(np.array(scenario.get_price(history)), history.floors[-1]) - logs)
    projection, residual_matrix = np.linalg.pinv(np.array(constrained)), np.array(residuals)
    last_date = np.array([scenarios[-1].date], "datetime64[D]")
    spot_shifts = {}
    for market in dict.fromkeys(scenario.market for scenario in scenarios):
        prices = paths[market].prices[max(paths[market].find_steps(last_date)[0], 0)]
        logs = to_log(prices.astype(float), paths[market].history.floors[-1])
        spot_shifts[market] = (logs @ projection @ residual_matrix).mean()
    origin = get_joint_origin(market_paths.history for market_paths in paths.values())
    days = max(int(np.busday_count(origin, last_date[0])), SHOCK_DAYS)
    shifts = estimate_factor_shifts(models, paths, spot_shifts, days)
    for market_paths in paths.values():
        floor, last_step = market_paths.history.floors[-1], int(market_paths.find_steps(last_date)[0])
        decay = np.exp(-(market_paths.dates - last_date).clip(0 * DAY) / DAY / LAG_DECAY_DAYS)
        for rank, prices in market_paths.factor_prices.items():
            weights = _compute_path_weights(market_paths, rank, list(shifts), last_date[0])
            mean_changes = weights @ list(shifts.values())
            for step, step_prices in enumerate(prices):
                logs = to_log(step_prices.astype(float), floor)
                changes = logs @ projection @ residual_matrix
                if step == last_step:
                    mean_changes += (changes.mean() - mean_changes[step]) * decay
                elif step > last_step >= 0:
                    changes += mean_changes[step] - changes.mean()
                step_prices[:] = from_log(logs + changes, floor)


def _apply_shocks(paths: MarketPaths, shifts: Mapping[Factor, float]) -> None:
    """A later date moves as its forward price does, so a shock fades along the curve."""
    for rank, prices in paths.factor_prices.items():
        weights = _compute_path_weights(paths, rank, list(shifts), paths.history.dates[-1])
        for step_prices, shift in zip(prices, (weights @ list(shifts.values())).tolist(), strict=True):
            step_prices[:] = shift_prices(step_prices, shift, paths.history.floors[-1])


def _compute_path_weights(
    paths: MarketPaths, rank: int, factors: list[Factor], date: np.datetime64
) -> np.ndarray:
    """How each step's price of `rank` moves with each factor on `date`."""
    curve, origin = paths.history.forward_curve, np.array(date)
    if rank == SPOT:
        return compute_spot_weights(factors, paths.history, origin, paths.dates)
    prompt_ranks = curve.get_ranks(origin, curve.get_prompt_months(paths.dates))
    return compute_rank_weights(factors, paths.history.market, prompt_ranks + rank - 1)


def simulate_table_paths(
    table: pd.DataFrame, models: Models, scenarios: Sequence[Scenario], seed: int
) -> dict[str, MarketPaths]:
    """Paths that reach each target of a live forecast table, and each scenario. They are not conditioned."""
    targets = table.groupby("market", sort=False)["target"].max()
    end_dates = dict(zip(targets.index, to_days(targets), strict=True))
    return simulate_paths(
        models, add_scenario_end_dates(end_dates, models, scenarios), TABLE_PATH_COUNT, seed
    )


def _sample_targets(
    table: pd.DataFrame, paths: Mapping[str, MarketPaths], models: Models, scenarios: Sequence[Scenario]
) -> tuple[np.ndarray, dict[Factor, float]]:
    """Joint samples of the rows of `table` under `scenarios`, and the result of `condition_paths`."""
    ends = to_days(table["target"])
    periods = list(zip(table["market"], _find_period_starts(table), ends, strict=True))

    def compute_averages() -> np.ndarray:
        return np.array([paths[market].compute_average(start, end) for market, start, end in periods])

    before = compute_averages()
    samples = assign_by_rank(before, get_quantiles(table))
    shifts = condition_paths(paths, models, scenarios)
    floors = np.array([paths[market].history.floors[-1] for market in table["market"]])[:, None]
    log_changes = to_log(compute_averages(), floors) - to_log(before, floors)
    return from_log(to_log(samples, floors) + log_changes, floors), shifts


def _find_period_starts(table: pd.DataFrame) -> np.ndarray:
    ends = to_days(table["target"])
    return (
        np.array(
            [get_period_end(end, sampling, -1) for end, sampling in zip(ends, table["sampling"], strict=True)]
        )
        + DAY
    )


def apply_scenarios(
    table: pd.DataFrame, models: Models, scenarios: Sequence[Scenario], seed: int = 0
) -> pd.DataFrame:
    """A live forecast table under `scenarios`. Shocks also move `last` and `curve`."""
    if not scenarios:
        return table
    paths = simulate_table_paths(table, models, scenarios, seed)
    samples, shifts = _sample_targets(table, paths, models, scenarios)
    result = table.assign(mean=samples.mean(axis=1))
    result[QUANTILE_COLUMNS] = compute_quantiles(samples)
    for market, rows in table.groupby("market") if shifts else ():
        result.loc[rows.index, "last"] = get_shocked_price(paths[str(market)].history, shifts)
        result.loc[rows.index, "curve"] += _compute_curve_changes(rows, paths[str(market)], shifts)
    labels = {"scenario": " ".join(map(str, scenarios)), "baseline_last": table["last"]}
    return pd.concat([result, pd.DataFrame(labels)], axis=1)


def _compute_curve_changes(
    rows: pd.DataFrame, paths: MarketPaths, shifts: Mapping[Factor, float]
) -> np.ndarray:
    """The change in each target's average of forward prices. A period's known prices do not change."""
    history, dates = paths.history, paths.dates
    weights = compute_spot_weights(list(shifts), history, np.array(history.dates[-1]), dates)
    prices = history.forward_curve.price_spot(history.dates[-1:], dates)
    changes = shift_prices(prices, weights @ list(shifts.values()), history.floors[-1]) - prices
    totals = np.r_[0, changes.cumsum()]
    starts, stops = (
        np.searchsorted(dates, bounds)
        for bounds in (_find_period_starts(rows), to_days(rows["target"]) + DAY)
    )
    return (totals[stops] - totals[starts]) / (stops - starts + rows["known_days"].to_numpy())
