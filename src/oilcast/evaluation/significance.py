"""Significance tests of differences in loss. The tests compare each with statsmodels or arch."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from oilcast.markets.periods import DAY, get_period_end, to_days

RESAMPLE_COUNT = 2000


class SignificanceResult(NamedTuple):
    statistic: float
    pvalue: float


def count_overlap(table: pd.DataFrame) -> int:
    """The maximum number of outcomes that are pending at one time, in a table of one model, task and horizon.

    It is the horizon when each step is an origin, more with origins inside a period, and 1 if none overlap.
    """
    return int(np.max(_find_next_nonoverlapping(table) - np.arange(len(table)), initial=1))


def select_nonoverlapping_rows(table: pd.DataFrame) -> np.ndarray:
    """The indices of rows whose outcomes do not overlap, from the first on. Rows are in order of origin."""
    next_indices, rows, row = _find_next_nonoverlapping(table).tolist(), [], 0
    while row < len(next_indices):
        rows.append(row)
        row = next_indices[row]
    return np.array(rows, dtype=int)


def _find_next_nonoverlapping(table: pd.DataFrame) -> np.ndarray:
    """For each row, the first one that is forecast only after its outcome is known."""
    if table.empty:
        return np.zeros(0, dtype=int)
    targets, sampling = np.sort(to_days(table["target"])), table["sampling"].iloc[0]
    if sampling == "daily":
        starts = np.sort(to_days(table["origin"])) + DAY
    else:  # by periods, since a period's last price may come days before its end
        starts = get_period_end(targets, sampling, 1 - int(table["horizon"].iloc[0]))
    return np.maximum(np.searchsorted(starts, targets, side="right"), np.arange(len(table)) + 1)


def run_diebold_mariano_test(
    loss: np.ndarray, benchmark_loss: np.ndarray, overlap: int = 1, alternative: str = "two-sided"
) -> SignificanceResult:
    """The test of equal expected loss, with the correction of Harvey, Leybourne and Newbold.

    "less" asks whether `loss` is lower, and "greater" whether it is higher. NaN if the sample is too small.
    """
    from scipy.special import stdtr

    differences = np.asarray(loss, dtype=float) - np.asarray(benchmark_loss, dtype=float)
    row_count = len(differences)
    if row_count < 3 * overlap:
        return SignificanceResult(math.nan, math.nan)
    if np.abs(differences).max() <= 1e-10 * np.abs(benchmark_loss).mean():  # identical up to rounding
        return SignificanceResult(0.0, 1.0)
    correction = (row_count + 1 - 2 * overlap + overlap * (overlap - 1) / row_count) / row_count
    variance, degrees_of_freedom = _estimate_long_run_variance(differences, overlap)
    with np.errstate(divide="ignore"):
        statistic = float(differences.mean() * np.sqrt(correction * row_count / variance))
    side = {"less": statistic, "greater": -statistic, "two-sided": -abs(statistic)}[alternative]
    tail = float(stdtr(degrees_of_freedom, side))
    return SignificanceResult(statistic, 2 * tail if alternative == "two-sided" else tail)


def _estimate_long_run_variance(values: np.ndarray, overlap: int) -> tuple[np.floating, float]:
    """Newey-West, but with full weight on the lags that overlap: tapering those rejects too often.

    Also the estimate's degrees of freedom, which each lag lowers.
    """
    centred, row_count = values - values.mean(), len(values)
    taper = math.ceil(row_count ** (1 / 3)) + 1
    lags = np.arange(1, min(overlap - 1 + taper, row_count))
    covariances = np.array([centred[lag:] @ centred[:-lag] for lag in lags])
    flat, bartlett = np.minimum(1, 1 - (lags - overlap + 1) / taper), 1 - lags / (overlap - 1 + taper)
    # Only Bartlett's weights guarantee a positive sum.
    variance = (centred @ centred + 2 * max(flat @ covariances, bartlett @ covariances)) / row_count
    return variance, row_count / (1 + 2 * flat @ flat)


def adjust_pvalues(pvalues: ArrayLike) -> np.ndarray:
    """Holm's correction for the number of tests. A NaN does not count as a test, and stays NaN."""
    corrected = np.array(pvalues, dtype=float)
    test_count = np.count_nonzero(~np.isnan(corrected))
    order = np.argsort(corrected)[:test_count]
    corrected[order] = np.maximum.accumulate(corrected[order] * np.arange(test_count, 0, -1)).clip(max=1)
    return corrected


def bootstrap_means(losses: np.ndarray, overlap: int = 1, seed: int = 0) -> np.ndarray:
    """The mean of each column (a model) in circular block resamples of the rows (the dates)."""
    row_count = len(losses)
    block = min(math.ceil(row_count ** (1 / 3)) + 3 * (overlap - 1), max(row_count // 2, 1))
    blocks = round(row_count / block)
    totals = np.cumsum(np.vstack([np.zeros_like(losses[:1]), losses, losses[: block - 1]]), axis=0)
    sums = (totals[block:] - totals[:-block]).T
    starts = np.random.default_rng(seed).integers(row_count, size=(RESAMPLE_COUNT, blocks))
    means = np.stack([column.take(starts).sum(axis=1) for column in sums], axis=1) / (blocks * block)
    # A few long blocks understate the spread, as a variance that divides by n does.
    centre = losses.mean(axis=0)
    return centre + (means - centre) * row_count / max(row_count - block, 1) * math.sqrt(
        blocks * block / row_count
    )


def compute_skill_interval(means: np.ndarray, benchmark_index: int, level: float = 0.95) -> np.ndarray:
    """The confidence interval of each model's skill against one of them, from `bootstrap_means`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.quantile(
            1 - means / means[:, [benchmark_index]], [(1 - level) / 2, (1 + level) / 2], axis=0
        )


def compute_confidence_set(losses: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each model's p-value in the model confidence set of Hansen, Lunde and Nason, by the range statistic.

    The set at 90% holds the models whose value is 0.1 or more. `means` come from `bootstrap_means`.
    """
    centre = losses.mean(axis=0)
    noise = (means - centre).T
    draws = noise[:, None] - noise[None]
    spread = np.maximum(np.sqrt(np.mean(draws**2, axis=2)), 1e-8 * np.abs(centre).mean() + 1e-300)
    observed, draws = ((centre[:, None] - centre) / spread).round(3), draws / spread[..., None]
    remaining, pvalues, max_pvalue = list(range(len(centre))), np.ones(len(centre)), 0.0
    while len(remaining) > 1:
        submatrix = np.ix_(remaining, remaining)
        worst = remaining[int(observed[submatrix].max(axis=1).argmax())]
        max_pvalue = max(
            max_pvalue, float(np.mean(draws[submatrix].max(axis=(0, 1)) >= observed[submatrix].max()))
        )
        pvalues[worst] = max_pvalue
        remaining.remove(worst)
    return pvalues
