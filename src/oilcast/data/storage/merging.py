"""Merging a download, a user's file or a request into a known series or curve."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from oilcast.data.publication import is_period_average
from oilcast.data.storage.inputs import SeriesInput
from oilcast.data.validation.settlements import describe_rows, drop_outliers, score_settlements
from oilcast.data.vintages import (
    NOISE_TOLERANCE,
    UNKNOWN_DATE,
    create_vintages,
    find_changed_values,
    select_latest_values,
)
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.periods import (
    PERIODS,
    compute_period_averages,
    get_period_end,
    infer_period,
    to_days,
)
from oilcast.params.series import SeriesParams

# fetch: changed values are revisions. add: the same if the file has later dates, else corrections.
# correct: all its values are corrections. replace: the stored series is discarded.
# fill: a second source, of which only the missing dates are used.
type Mode = Literal["fetch", "fill", "add", "correct", "replace"]

MIN_ROWS_FOR_PERIOD = 5
# Two copies of one series differ by less than this share of its median step, and of its level.
MAX_DIFFERENCE_SHARE = 0.25
MAX_LOST_SHARE = 0.02  # sources differ on a few holidays
MIN_CORRECTED_SCORE = 0.1
MAX_CURVE_DIFFERENCE = 0.01
MIN_RESCALED_ROWS, MIN_RESCALED_SHARE = 20, 0.9


class MergeError(OilcastError):
    """The incoming data is not a continuation of the stored data. The message has no subject."""


class DifferentValuesError(MergeError):
    """The data is of the same kind, so a user may mean it as a correction."""


@dataclass(frozen=True, eq=False)
class Merge:
    vintages: pd.DataFrame
    changes: dict[str, str]  # for the user, by kind: new, revised or corrected; empty if nothing changed


def is_finer_version(stored: pd.Series, incoming: pd.Series, series_params: SeriesParams, mode: Mode) -> bool:
    """Whether `incoming` is the stored series at a higher frequency. Raises if it is at a lower one."""
    stored_period, incoming_period = infer_period(stored), infer_period(incoming)
    if mode == "correct" or stored_period == incoming_period or len(incoming) < MIN_ROWS_FOR_PERIOD:
        return False
    if PERIODS.index(incoming_period) > PERIODS.index(stored_period):
        raise MergeError(f"is {incoming_period}, and the stored series is {stored_period}")
    stored_averages = compute_period_averages(stored, stored_period)
    incoming_averages = compute_period_averages(incoming, stored_period)
    is_lost = ~stored_averages.index.isin(incoming_averages.index)
    if is_lost.mean() > MAX_LOST_SHARE or is_lost[-1]:
        raise MergeError(
            f"is {incoming_period} and lacks {is_lost.sum():,} of the stored {stored_period} periods, from "
            f"{stored.index[int(is_lost.argmax())].date()}"
        )
    _require_same_series(stored_averages, incoming_averages, series_params, mode)
    return True


def merge_series(
    stored: SeriesInput, incoming: SeriesInput, series_params: SeriesParams, today: dt.date, mode: Mode
) -> Merge:
    """Append to the stored vintages what `incoming` adds, revises or corrects. No stored date is lost."""
    vintages = create_vintages(stored.values, "stored") if stored.vintages is None else stored.vintages
    current = select_latest_values(vintages)
    reported = select_latest_values(vintages, include_corrections=False)
    values = incoming.values if incoming.vintages is None else select_latest_values(incoming.vintages)
    if is_average := is_period_average(current, series_params):
        values = relabel_periods(values, current)
    if mode == "correct":
        is_same = (values == current.reindex(values.index)) & (values == stored.values.reindex(values.index))
        return _append_vintages(vintages, stored.values, today, corrected=values[~is_same])
    if mode == "fetch" and values.index[-1] < current.index[-1]:
        raise OilcastError(
            f"The response ends {values.index[-1].date()}, before the file does "
            f"({current.index[-1].date()}). Try again later."
        )
    if incoming.vintages is not None:
        _require_same_series(current, values, series_params, mode)
        return _merge_released(vintages, incoming.vintages)
    if not series_params.is_market and series_params.transform == "return" and not series_params.front_month:
        values = values / _estimate_rescaling(reported, values)
    _require_same_series(current, values, series_params, mode)

    added = values[~values.index.isin(current.index)]
    if mode == "fill":
        return _append_vintages(vintages, current, today, new=added)
    if mode == "add" and values.index[-1] <= current.index[-1]:
        corrected = find_changed_values(current, values)
        return _append_vintages(vintages, current, today, new=added, corrected=corrected)
    revised = find_changed_values(reported, values)
    if (is_average or mode == "add") and current.index[-1] in revised.index:
        vintages = _drop_provisional_value(vintages, current)
    return _append_vintages(vintages, reported, today, new=added, revised=revised)


def _append_vintages(
    vintages: pd.DataFrame, previous: pd.Series, today: dt.date, **changed: pd.Series
) -> Merge:
    parts, changes = [vintages], {}
    for kind, values in changed.items():
        if len(values):
            # An earlier date is a backfill: the day on which it arrived says nothing about its publication.
            is_backfill = (values.index < previous.index[-1]) & (kind == "new")
            known_dates = np.where(is_backfill, UNKNOWN_DATE, np.datetime64(today))
            parts.append(create_vintages(values, kind if kind == "corrected" else "stored", known_dates))
            largest = "" if kind == "new" else f" (most: {_describe_largest_change(previous, values)})"
            changes[kind] = f"{len(values):,} {kind}{largest}"
    return Merge(pd.concat(parts, ignore_index=True), changes)


def _merge_released(vintages: pd.DataFrame, released: pd.DataFrame) -> Merge:
    """A source's own publication dates replace the dates of earlier fetches."""
    is_superseded = (vintages["kind"] == "stored") & vintages["date"].isin(released["date"])
    is_correction = vintages["kind"] == "corrected"
    reported = pd.concat([vintages[~is_superseded & ~is_correction], released])
    reported = reported.drop_duplicates(["date", "known"])
    reported = reported.sort_values(["date", "known"], kind="stable", na_position="first")
    new_count = (reported["kind"] == "released").sum() - (vintages["kind"] == "released").sum()
    merged = pd.concat([reported, vintages[is_correction]], ignore_index=True)
    return Merge(merged, {"new": f"{new_count:,} new vintages"} if new_count else {})


def _drop_provisional_value(vintages: pd.DataFrame, current: pd.Series) -> pd.DataFrame:
    """`vintages` without the last date's rows, unless they were stored after its period had ended."""
    period_end = get_period_end(to_days(current.index[-1:]), infer_period(current))[0]
    is_last = (vintages["date"] == current.index[-1]) & (vintages["kind"] == "stored")
    return vintages[~is_last | (to_days(vintages["known"]) > period_end)]


def overwrite_values(known: pd.Series, values: pd.Series) -> pd.Series:
    """`known` with `values` added or in place of its own; `known` itself if that changes nothing."""
    known_dates, dates = known.index.to_numpy(), values.index.to_numpy()
    row_indices = np.minimum(np.searchsorted(known_dates, dates), len(known) - 1)
    if np.array_equal(known_dates[row_indices], dates) and np.array_equal(known.iloc[row_indices], values):
        return known
    dates, indices = np.unique(np.concatenate([dates, known_dates]), return_index=True)
    return pd.Series(np.r_[values, known][indices], pd.DatetimeIndex(dates, name="date"), name=known.name)


def relabel_periods(values: pd.Series, stored: pd.Series) -> pd.Series:
    """`values` on the stored dates of the same periods: sources date an average on different days."""
    period = infer_period(stored)
    stored_dates = pd.Series(stored.index, get_period_end(to_days(stored.index), period))
    stored_dates = stored_dates[~stored_dates.index.duplicated()]
    matches = stored_dates.reindex(get_period_end(to_days(values.index), period))
    if matches.index.has_duplicates:
        raise MergeError(f"has several values in one period, and the stored series is {period}")
    return values.set_axis(pd.DatetimeIndex(np.where(matches.isna(), values.index, matches), name="date"))


def _estimate_rescaling(reported: pd.Series, values: pd.Series) -> float:
    """The factor by which a dividend, a split or a new base year has multiplied the history; else 1."""
    ratios = (values / reported.where(reported != 0)).dropna()
    factor = float(ratios.median()) if len(ratios) >= MIN_RESCALED_ROWS else 1.0
    is_uniform = factor > 0 and ((ratios / factor - 1).abs() < NOISE_TOLERANCE).mean() >= MIN_RESCALED_SHARE
    return factor if is_uniform and abs(factor - 1) > NOISE_TOLERANCE / 2 else 1.0


def _require_same_series(
    stored: pd.Series, values: pd.Series, series_params: SeriesParams, mode: Mode
) -> None:
    differences = (values - stored).abs().dropna()
    if differences.empty:
        return
    level = stored[differences.index].abs().median()
    # A source may revise all of an index. Prices of two grades differ by less than that.
    is_revisable = mode == "fetch" and not series_params.is_market and not series_params.front_month
    scale = level if is_revisable else stored.diff().abs()[differences.index].median()
    if differences.median() > max(NOISE_TOLERANCE * level, MAX_DIFFERENCE_SHARE * scale):
        raise DifferentValuesError(
            f"is another series or unit: it differs from the stored values by a median of "
            f"{differences.median():.4g}, most on {_describe_largest_change(stored, values)}"
        )


def _describe_largest_change(previous: pd.Series, values: pd.Series) -> str:
    previous = previous.reindex(values.index)
    index = int((values - previous).abs().fillna(0).argmax())
    return f"{values.index[index].date()} from {previous.iloc[index]:.10g} to {values.iloc[index]:.10g}"


def merge_curve(
    stored: Curve, incoming: Curve, series_params: SeriesParams, mode: Mode
) -> tuple[Curve, dict[str, str]]:
    """The result, and its changes as in `Merge`. A user's file corrects every stored settlement.

    A fetch corrects one only with a value that is more in line with the curve. It omits new outliers instead
    of failing, since the other contracts cannot be fetched once they expire.
    """
    dates, months, values = incoming.to_rows()
    stored_values = stored.get_settlements(stored.find_exact_rows(dates), months)
    is_new, differences = np.isnan(stored_values), np.abs(values / stored_values - 1)
    median = 0 if is_new.all() else np.nanmedian(differences)
    if mode != "correct" and median > MAX_CURVE_DIFFERENCE:
        raise DifferentValuesError(f"is another curve or unit: its median difference is {median:.1%}")
    is_corrected, changes = differences > 0, {}
    if mode == "fetch" and is_corrected.any():
        stored_scores = _score_rows(stored, dates, months, np.where(is_new, values, stored_values))
        scores = _score_rows(stored, dates, months, values)
        is_corrected &= stored_scores > np.maximum(2 * scores, MIN_CORRECTED_SCORE)
        is_corrected &= ~np.isin(dates, np.array(series_params.accept, "datetime64[D]"))
    is_used = is_new | is_corrected
    merged = stored.with_rows(dates[is_used], months[is_used], values[is_used])
    if mode == "fetch":
        checked, changes["omitted"] = drop_outliers(merged, series_params.accept)
        is_new &= ~np.isnan(checked.get_settlements(checked.find_exact_rows(dates), months))
        is_used = is_new | is_corrected
        merged = stored.with_rows(dates[is_used], months[is_used], values[is_used])
    if is_new.any():
        changes["new"] = f"{is_new.sum():,} new"
    if is_corrected.any():
        changes["corrected"] = describe_rows(
            dates[is_corrected], months[is_corrected], values[is_corrected], "corrected"
        )
    return merged, {kind: text for kind, text in changes.items() if text}


def _score_rows(curve: Curve, dates: np.ndarray, months: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The scores that these settlements would have as a part of `curve`."""
    curve = curve.with_rows(dates, months, values)
    scores = replace(curve, settlements=score_settlements(curve))
    return scores.get_settlements(curve.find_exact_rows(dates), months)
