"""Forecast targets: the future steps that each averages, and the known prices of its period."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.features.builder import list_samplings
from oilcast.features.history import History
from oilcast.forecasting.table import HORIZONS
from oilcast.markets.periods import get_period_end
from oilcast.params.base import Sampling

type LiveSampling = Sampling | Literal["quarterly", "yearly"]

# The columns that a forecast depends on. The others may use later rows, as outcomes do.
SPAN_COLUMNS = ["row", "first_step", "last_step", "known_count", "known_sum", "nowcast_error"]
MAX_HORIZONS = {"weekly": 104, "monthly": 24, "quarterly": 8, "yearly": 2}
# The correlation between the nowcast's errors on two days.
NOWCAST_ERROR_CORRELATION = 0.7


def build_targets(
    history: History,
    sampling: LiveSampling,
    horizons: Iterable[int] | None = None,
    rows: np.ndarray | None = None,
) -> pd.DataFrame:
    """One row for each origin and horizon, whose outcome is the mean price over steps `first_step` to
    `last_step` and the period's known prices. Without `rows`, averages are forecast from the ends of periods.
    """
    return pd.DataFrame(build_target_columns(history, sampling, horizons, rows))


def build_target_columns(
    history: History, sampling: LiveSampling, horizons: Iterable[int] | None, rows: np.ndarray | None
) -> dict[str, Any]:
    if sampling in HORIZONS and sampling not in list_samplings(history):
        raise OilcastError(
            f"{history.market} is a {history.frequency} series, so it has no {sampling} task. "
            f"Use --sampling {history.frequency}."
        )
    max_horizon = MAX_HORIZONS.get(sampling, 2 * history.calendar.max_steps)
    selected = np.unique(list(horizons or HORIZONS.get(sampling) or range(1, max_horizon + 1)))
    if len(invalid := selected[(selected < 1) | (selected > max_horizon)]):
        raise OilcastError(
            f"horizon={invalid[0]} is out of range for sampling={sampling}; expected 1 to {max_horizon}."
        )
    build = _build_step_targets if sampling == history.frequency else _build_average_targets
    columns = build(history, sampling, selected, rows)
    origins = columns["row"]
    return columns | {"sampling": sampling, "origin": history.dates[origins], "last": history.prices[origins]}


def build_spans(
    history: History, rows: np.ndarray, previous_ends: np.ndarray, ends: np.ndarray, today: np.ndarray
) -> dict[str, np.ndarray]:
    """SPAN_COLUMNS for the averages over the days after `previous_ends`, through `ends`.

    Steps are counted from `today`: the date of `rows`, or a later one if no price lies between them.
    """
    starts = np.minimum(np.searchsorted(history.dates, previous_ends, side="right"), rows + 1)
    first_step = history.calendar.count_steps(today, np.maximum(previous_ends, today)) + 1
    last_step = history.calendar.count_steps(today, ends)
    prices, errors = (np.append(0, np.cumsum(values)) for values in (history.prices, history.nowcast_errors))
    known_errors = NOWCAST_ERROR_CORRELATION * (errors[rows + 1] - errors[starts])
    return {
        "row": rows,
        "first_step": first_step,
        "last_step": last_step,
        "known_count": rows + 1 - starts,
        "known_sum": prices[rows + 1] - prices[starts],
        # As an error of the future steps' average that moves the period's average equally.
        "nowcast_error": history.nowcast_errors[rows] + known_errors / (last_step - first_step + 1),
    }


def label_periods(targets: np.ndarray, sampling: LiveSampling) -> list[str]:
    """Each target's period, such as "January 2026" or "Q1 2026"."""
    layout = {
        "daily": "{0:%a} {0.day} {0:%b %Y}",
        "weekly": "Week to {0.day} {0:%b %Y}",
        "monthly": "{0:%B %Y}",
        "quarterly": "Q{0.quarter} {0.year}",
        "yearly": "{0.year}",
    }[sampling]
    return [layout.format(pd.Timestamp(target)) for target in targets]


def _build_step_targets(
    history: History, sampling: LiveSampling, horizons: np.ndarray, rows: np.ndarray | None
) -> dict[str, np.ndarray]:
    origins = np.arange(len(history)) if rows is None else np.sort(rows)
    rows, steps = np.repeat(origins, len(horizons)), np.tile(horizons, len(origins))
    is_known = rows + steps < history.observed_count
    later = np.minimum(rows + steps, len(history) - 1)
    expected_dates = history.calendar.add_steps(history.dates[rows], steps)
    # The outcome of a front-month series is that of the contract that is held.
    outcomes = history.prices[later] - (history.cumulative_rolls[later] - history.cumulative_rolls[rows])
    # On a roll that no curve measures, the held contract's move is unknown.
    is_scored = is_known & ~(
        (steps == 1) & (history.frame["roll"].to_numpy()[later] != 0) & (history.returns[later] == 0)
    )
    spans = (rows, steps, steps, np.zeros_like(rows), np.zeros(len(rows)), history.nowcast_errors[rows])
    return dict(zip(SPAN_COLUMNS, spans, strict=True)) | {
        "horizon": steps,
        "target": np.where(is_known, history.dates[later], expected_dates),
        "actual": np.where(is_scored, outcomes, np.nan),
    }


def _build_average_targets(
    history: History, sampling: LiveSampling, horizons: np.ndarray, rows: np.ndarray | None
) -> dict[str, np.ndarray]:
    calendar, dates = history.calendar, history.dates
    if rows is None:
        # At a period's end its last price is known to be the last, even before an unplanned closure.
        all_ends = get_period_end(dates, sampling)
        is_last_over = calendar.count_steps(dates[-1:], all_ends[-1:]) == 0
        origins = np.flatnonzero(np.append(all_ends[1:] != all_ends[:-1], is_last_over))
        is_over = np.ones(len(origins), bool)
    else:
        origins = np.sort(rows)
        is_over = calendar.count_steps(dates[origins], get_period_end(dates[origins], sampling)) == 0
    today = np.where(is_over, get_period_end(dates[origins], sampling), dates[origins])
    rows, today, is_over = (np.repeat(values, len(horizons)) for values in (origins, today, is_over))
    horizons = np.tile(horizons, len(origins))
    previous_ends, ends = (get_period_end(today, sampling, horizons + is_over - back) for back in (2, 1))

    totals = np.append(0, np.cumsum(history.prices))
    starts, stops = (np.searchsorted(dates, bounds, side="right") for bounds in (previous_ends, ends))
    is_known = calendar.is_finished(ends, dates[history.observed_count - 1]) & (stops > starts)
    outcomes = np.where(is_known, (totals[stops] - totals[starts]) / np.maximum(stops - starts, 1), np.nan)
    spans = build_spans(history, rows, previous_ends, ends, today)
    return spans | {"horizon": horizons, "target": ends, "actual": outcomes}
