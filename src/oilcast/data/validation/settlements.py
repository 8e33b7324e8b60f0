"""Detection of single settlements that are out of line with their neighbours and their own past."""

import datetime as dt
from collections.abc import Sequence

import numpy as np

from oilcast.markets.curves import Curve
from oilcast.markets.periods import DAY

# Limits of the log deviation. In twenty years of five curves, the largest real ones are 0.02 for an inner or
# the last contract, 0.15 for the first, 0.32 on an expiry day, and 0.41 in level alone.
INNER_LIMIT, LAST_LIMIT, FIRST_LIMIT, LEVEL_LIMIT = 0.05, 0.1, 0.2, 0.5
LIMIT_GROWTH = 0.1  # for each month between a contract and its nearest neighbour
MAX_PAST_DAYS = 7
MAX_RATIO = 5  # to the date's median
MAX_NEGATIVE_DAYS = 4  # only an expiring contract has ever settled below zero
MIN_DEVIATION = 0.005


def score_settlements(curve: Curve) -> np.ndarray:
    """For each of `curve.settlements`, its deviation as a multiple of the limit. Above 1 is an outlier.

    A settlement deviates if it is outside the range of the two nearest contracts' settlements, and its
    change since the previous date is outside the range of their changes.
    """
    dates, months, values = curve.to_rows()
    row_indices, column_indices = np.nonzero(~np.isnan(curve.settlements))
    medians = compute_row_medians(curve)[row_indices]
    scores, is_positive = np.zeros(len(values)), (values > 0) & (medians > 0)
    scores[is_positive] = _score_positive(curve, *(a[is_positive] for a in (row_indices, months, values)))
    magnitudes, median_magnitudes = np.abs(values), np.abs(medians)
    is_invalid = (magnitudes / MAX_RATIO > median_magnitudes) | (magnitudes < median_magnitudes / MAX_RATIO)
    negative = np.flatnonzero((values < 0) & (medians > 0))
    is_invalid[negative] |= curve.get_expiries(months[negative]) - dates[negative] > MAX_NEGATIVE_DAYS * DAY
    matrix = np.zeros(curve.settlements.shape)
    matrix[row_indices, column_indices] = np.where(is_invalid, np.inf, scores)
    return matrix


def drop_outliers(curve: Curve, accepted_dates: Sequence[dt.date]) -> tuple[Curve, str]:
    """The curve without its outliers, and a description of them, which is empty if there is none."""
    is_checked = ~np.isin(curve.dates, np.array(accepted_dates, "datetime64[D]"))
    is_outlier = ((score_settlements(curve) > 1) & is_checked[:, None])[~np.isnan(curve.settlements)]
    if not is_outlier.any():
        return curve, ""
    dates, months, values = curve.to_rows()
    description = describe_rows(
        dates[is_outlier], months[is_outlier], values[is_outlier], "omitted as outliers"
    )
    is_kept = ~is_outlier
    return Curve.from_rows(dates[is_kept], months[is_kept], values[is_kept], curve.expiry_table), description


def describe_rows(dates: np.ndarray, months: np.ndarray, values: np.ndarray, verb: str) -> str:
    return f"{len(dates):,} {verb} (last: {values[-1]:.10g} for {months[-1]} on {dates[-1]})"


def compute_row_medians(curve: Curve) -> np.ndarray:
    contract_counts = (~np.isnan(curve.settlements)).sum(axis=1)
    return np.sort(curve.settlements, axis=1)[np.arange(len(curve)), contract_counts // 2]


def _score_positive(
    curve: Curve, row_indices: np.ndarray, months: np.ndarray, values: np.ndarray
) -> np.ndarray:
    indices, counts = np.arange(len(values)), np.bincount(row_indices)
    lasts = (counts.cumsum() - 1)[row_indices]
    firsts = lasts - counts[row_indices] + 1
    # At either end of a row both neighbours are on one side. A sole contract is its own neighbour.
    left = np.where(indices == firsts, np.minimum(indices + 2, lasts), indices - 1)
    right = np.where(indices == lasts, np.maximum(indices - 2, firsts), indices + 1)
    logs = np.log(values)
    level_deviations = _measure_excess(logs, logs[left], logs[right])
    scores, tested = np.zeros(len(values)), np.flatnonzero(level_deviations > MIN_DEVIATION)
    rows, triples = row_indices[tested], np.stack([tested, left[tested], right[tested]])
    previous = curve.get_settlements(rows - 1, months[triples])
    is_recent = curve.dates[rows] - curve.dates[rows - 1] <= MAX_PAST_DAYS * DAY
    change_deviations = _measure_excess(
        *(logs[triples] - np.log(np.where((previous > 0) & is_recent, previous, np.nan)))
    )
    limits = np.select(
        [
            curve.get_expiries(months[tested]) == curve.dates[rows],
            (tested == firsts[tested]) | (counts[rows] < 3),
            tested == lasts[tested],
        ],
        [LEVEL_LIMIT, FIRST_LIMIT, LAST_LIMIT],
        INNER_LIMIT,
    )
    # Contracts that are far apart differ more.
    gaps = np.abs(months[triples[1:]] - months[tested]).astype(int).min(axis=0)
    gap_factors = 1 + LIMIT_GROWTH * np.maximum(gaps - 1, 0)
    joint_scores = np.minimum(level_deviations[tested], change_deviations) / limits
    scores[tested] = np.fmax(joint_scores, level_deviations[tested] / LEVEL_LIMIT) / gap_factors
    return scores


def _measure_excess(values: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.abs(values - np.clip(values, np.minimum(left, right), np.maximum(left, right)))
