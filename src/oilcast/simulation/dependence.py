"""The dependence between risk factors at each horizon, estimated from the models' past errors.

Markets close at different hours and spreads revert, so correlations grow with the horizon. Each horizon in
ANCHOR_STEPS therefore has its own estimate. The estimator is Gnanadesikan and Kettenring's with absolute
deviations: for errors of equal scale, atanh(correlation) = log(E|x + y| / E|x - y|).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.features.history import History
from oilcast.markets.periods import DAY, SAMPLINGS, STEPS_PER_YEAR
from oilcast.params.base import Sampling
from oilcast.simulation.factors import (
    SPOT,
    Factor,
    Models,
)
from oilcast.simulation.past_errors import compute_errors
from oilcast.simulation.priors import compute_prior_fisher_z, compute_prior_log_scales

# Half-lives are in steps. They and their weights were chosen on data before 2016.
ANCHOR_STEPS = (1, 2, 5, 10, 21, 63, 252)
HALF_LIVES = (150, 150, 150, 150, 300, 400, 400)  # by anchor: a long horizon has few independent outcomes
LOOKBACK_HALF_LIVES = 5
RECENT_WEIGHTS = {5: 0.35, 30: 0.3}  # by half-life: how far recent one-step errors move each estimate
RECENT_DECAY_DAYS = 63
SCALE_HALF_LIFE = 20
PRIOR_OUTCOMES = 3
CURVE_PRIOR_OUTCOMES = 10  # added for a contract, so that a curve of a few days follows the prior
MAX_ERROR = 6.0  # in mean absolute errors
MIN_EIGENVALUE = 1e-6
EPSILON = 1e-9


@dataclass(frozen=True)
class Dependence:
    """Arrays are indexed by anchor, then origin, then factor."""

    factors: list[Factor]
    anchor_days: np.ndarray  # trading days
    fisher_z: np.ndarray
    log_scales: np.ndarray

    def get_correlations(self, days: float) -> np.ndarray:
        """A correlation matrix for each origin. Pairwise estimates need not make it positive definite."""
        correlations = np.tanh(self._interpolate_anchors(self.fisher_z, days))
        diagonal = np.arange(len(self.factors))
        correlations[:, diagonal, diagonal] = 1
        return correlations

    def get_scales(self, days: float) -> np.ndarray:
        """Each factor's deviation over that of its market's spot price."""
        return np.exp(self._interpolate_anchors(self.log_scales, days))

    def get_covariances(self, days: float, spot_deviations: Mapping[str, float]) -> np.ndarray:
        """A positive definite matrix for the first origin, given each spot price's deviation."""
        deviations = self.get_scales(days)[0] * [spot_deviations[factor.market] for factor in self.factors]
        root = compute_root(self.get_correlations(days)[0]) * deviations[:, None]
        return root @ root.T

    def _interpolate_anchors(self, values: np.ndarray, days: float) -> np.ndarray:
        index = float(np.interp(np.log(days), np.log(self.anchor_days), np.arange(len(values))))
        lower = int(index)
        return values[lower] + (index - lower) * (values[min(lower + 1, len(values) - 1)] - values[lower])


def compute_root(correlations: np.ndarray) -> np.ndarray:
    """Symmetric roots, whose rows are then given unit norm. Each factor loads mostly on its own draws."""
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    roots = (eigenvectors * np.sqrt(eigenvalues.clip(MIN_EIGENVALUE))[..., None, :]) @ eigenvectors.mT
    return roots / np.linalg.norm(roots, axis=-1, keepdims=True)


def get_finest_frequency(histories: list[History]) -> Sampling:
    return min((history.frequency for history in histories), key=SAMPLINGS.index)


def get_days_per_step(frequency: Sampling) -> float:
    return STEPS_PER_YEAR["daily"] / STEPS_PER_YEAR[frequency]


def estimate_dependence(
    models: Models, factors: list[Factor], origins: np.ndarray, max_days: float
) -> Dependence:
    """The estimate at each of the dates `origins`, which lie in one year, from data up to that date.

    `factors` must include the spot price of each market that they name.
    """
    markets = list(dict.fromkeys(factor.market for factor in factors))
    histories = [models[market].history for market in markets]
    frequency = get_finest_frequency(histories)
    days_per_step = get_days_per_step(frequency)
    anchor_count = int(np.searchsorted(ANCHOR_STEPS, max_days / days_per_step)) + 1
    anchors = [steps for steps in ANCHOR_STEPS[:anchor_count] if steps * days_per_step <= ANCHOR_STEPS[-1]]
    anchor_days = np.array(anchors) * days_per_step
    shape = (len(anchors), len(origins), len(factors))
    fisher_z, log_scales = np.zeros((*shape, len(factors))), np.zeros(shape)
    if len(factors) == 1:
        return Dependence(factors, anchor_days, fisher_z, log_scales)

    year_start = origins[0].astype("datetime64[Y]").astype("datetime64[D]")
    lookback_days = LOOKBACK_HALF_LIVES * days_per_step * 365 / STEPS_PER_YEAR["daily"]
    first_dates = [year_start - int(lookback_days * steps) * DAY for steps in HALF_LIVES[: len(anchors)]]
    finest = [history for history in histories if history.frequency == frequency]
    dates = np.unique(np.concatenate([history.dates for history in finest]))
    dates = dates[(dates >= first_dates[-1]) & (dates <= origins[-1])]
    origin_indices = np.searchsorted(dates, origins, side="right") - 1
    errors = np.full((len(anchors), len(dates), len(factors)), np.nan)
    for history in finest:
        indices = [index for index, factor in enumerate(factors) if factor.market == history.market]
        ranks = [factors[index].rank for index in indices]
        moves, deviations = compute_errors(models[history.market], ranks, dates, anchors)
        errors[:, :, indices] = (moves / deviations[..., None]).clip(-MAX_ERROR, MAX_ERROR)

    for anchor_errors, first_date, steps in zip(errors, first_dates, anchors, strict=True):
        # An anchor's estimate must not depend on which longer anchors are estimated with it.
        anchor_errors[: np.searchsorted(dates, first_date) + steps] = np.nan

    spot_indices = [factors.index(Factor(factor.market)) for factor in factors]
    curve_outcomes = CURVE_PRIOR_OUTCOMES * np.array([factor.rank != SPOT for factor in factors])
    long_scales = compute_prior_log_scales(factors)
    recent_scales = np.subtract(
        *(
            _estimate_log_scales(errors[0], spot_indices, half_life, long_scales, CURVE_PRIOR_OUTCOMES)
            for half_life in (SCALE_HALF_LIFE, HALF_LIVES[0])
        )
    )
    left, right = np.triu_indices(len(factors), 1)
    pair_outcomes = np.maximum(curve_outcomes[left], curve_outcomes[right])
    priors = compute_prior_fisher_z(histories, factors, year_start, anchor_days)[:, left, right]
    prior_increments, estimate = np.diff(priors, axis=0, prepend=0), np.zeros(len(left))
    estimator = _PairEstimator(origin_indices, len(dates), left, right)
    # Each anchor's estimate is the prior of the next.
    for index, (steps, half_life) in enumerate(zip(anchors, HALF_LIVES, strict=False)):
        decay = np.exp(-(anchor_days[index] - days_per_step) / RECENT_DECAY_DAYS)
        scaled = errors[index] / np.exp(decay * _shift_rows(recent_scales, steps))
        prior_weight = PRIOR_OUTCOMES * steps
        long_scales = _estimate_log_scales(
            scaled, spot_indices, half_life, long_scales, prior_weight + CURVE_PRIOR_OUTCOMES
        )
        log_scales[index] = (long_scales + decay * recent_scales)[origin_indices]
        estimator.set_errors(scaled / (_compute_ewma(np.abs(scaled), half_life) + EPSILON))
        prior = estimate + prior_increments[index]
        estimate = estimator.estimate_fisher_z(half_life, prior, prior_weight + pair_outcomes)
        if index == 0:
            recent_excess = sum(
                weight * (estimator.estimate_fisher_z(recent_half_life, estimate, 1) - estimate)
                for recent_half_life, weight in RECENT_WEIGHTS.items()
            )
        fisher_z[index][:, left, right] = fisher_z[index][:, right, left] = estimate + decay * recent_excess
    return Dependence(factors, anchor_days, fisher_z, log_scales)


def compute_nowcast_correlations(models: Models, dependence: Dependence) -> np.ndarray:
    """The correlations between the factors' nowcast errors, at the latest origin.

    Markets that are nowcast from one proxy share what it does not explain: their correlation less the product
    of their correlations with the proxy. With separate proxies that difference is negative, and becomes zero.
    """
    day_counts, error_shares = np.zeros((2, len(dependence.factors)))
    for index, (market, rank) in enumerate(dependence.factors):
        history = models[market].history
        if rank == SPOT and history.nowcast_errors[-1]:
            row, day_counts[index] = history.observed_count - 1, history.nowcast_count
            deviation = history.volatility[row] * history.bases[row] * np.sqrt(history.nowcast_count)
            error_shares[index] = min(history.nowcast_errors[-1] / deviation, 1)
    explained = np.sqrt(1 - error_shares**2)
    limits = dependence.get_correlations(max(day_counts.max(), 1))[-1].clip(0)
    correlations = (limits - np.outer(explained, explained)) / (
        np.outer(error_shares, error_shares) + EPSILON
    )
    overlaps = np.minimum.outer(day_counts, day_counts) / np.maximum.outer(day_counts, day_counts).clip(1)
    correlations = correlations.clip(0, limits) * np.sqrt(overlaps)
    np.fill_diagonal(correlations, 1)
    return correlations


class _PairEstimator:
    """Exponentially weighted estimates of Fisher's z for each pair, over the dates that the pair shares."""

    def __init__(
        self, origin_indices: np.ndarray, row_count: int, left: np.ndarray, right: np.ndarray
    ) -> None:
        self.left, self.right = left, right
        self.ages = (origin_indices[:, None] - np.arange(row_count)).astype(float)
        self.ages[self.ages < 0] = np.inf  # a later outcome has no weight
        self.weights: dict[float, np.ndarray] = {}

    def set_errors(self, errors: np.ndarray) -> None:
        left, right = errors[:, self.left], errors[:, self.right]
        sums = np.abs(left + right)
        self.terms = np.nan_to_num(np.hstack([sums, np.abs(left - right), ~np.isnan(sums)]), copy=False)

    def estimate_fisher_z(
        self, half_life: float, prior: np.ndarray, prior_weight: np.ndarray | float
    ) -> np.ndarray:
        if half_life not in self.weights:
            self.weights[half_life] = np.exp2(-self.ages / half_life)
        sums, differences, counts = np.split(self.weights[half_life] @ self.terms, 3, axis=1)
        estimate = np.log((sums + EPSILON) / (differences + EPSILON)).clip(-5, 5)
        return (counts * estimate + prior_weight * prior) / (counts + prior_weight)


def _compute_ewma(values: np.ndarray, half_life: float) -> np.ndarray:
    return pd.DataFrame(values).ewm(halflife=half_life, ignore_na=True).mean().to_numpy()


def _shift_rows(values: np.ndarray, row_count: int) -> np.ndarray:
    return pd.DataFrame(values).shift(row_count, fill_value=0.0).to_numpy()


def _estimate_log_scales(
    errors: np.ndarray, spot_indices: list[int], half_life: float, prior: np.ndarray, prior_weight: float
) -> np.ndarray:
    """The log of each factor's mean absolute error over its spot price's, on the dates that they share."""
    if spot_indices == list(range(errors.shape[1])):
        return np.zeros(errors.shape)
    is_shared = np.isfinite(errors + errors[:, spot_indices])
    factor_means, spot_means = (
        _compute_ewma(np.where(is_shared, np.abs(values), np.nan), half_life)
        for values in (errors, errors[:, spot_indices])
    )
    estimate = np.nan_to_num(np.log((factor_means + EPSILON) / (spot_means + EPSILON))).clip(-4, 1)
    counts = is_shared.cumsum(axis=0)
    return (counts * estimate + prior_weight * prior) / (counts + prior_weight)
