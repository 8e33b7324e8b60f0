"""How much of a book's gross risk is left after its offsets, estimated from the errors of its own P&L.

Correlations of pairs cannot give this for a butterfly, whose risk is a thousandth of its legs'. Today's
deltas on past errors can. For a single price nothing offsets, and the ratio is 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.risk.var.model.imputation import Imputation

# Half-lives are in steps. See docs/risk.md for how the settings were chosen.
HALF_LIFE, PRIOR_OUTCOMES = 150, 5
RECENT_WEIGHTS = {3: 0.2, 20: 0.3}  # by half-life: how far recent one-step errors move the estimate
FEEDBACK_HALF_LIFE, FEEDBACK_EXPONENT = 10, 0.4  # of the recent errors in units of the estimate itself
RECENT_EXPONENT = -0.2  # the effect of recent errors falls with this power of the horizon
GROSS_HALF_LIVES = (15, 500)
MEAN_ERROR, MAX_ERROR = 0.75, 4.5  # of the gross error, in forecast deviations
KNOWN_EXPONENT = 3  # so that a few complete dates outweigh years of mostly imputed ones
SHAPE_PRIOR_OUTCOMES = 100


class Offsets(NamedTuple):
    """By origin and book."""

    ratios: np.ndarray  # the P&L's mean absolute deviation over the sum of its factors'
    offset_shares: np.ndarray  # 1 less the long-run ratio
    shapes: np.ndarray  # the quantiles of past one-step errors, with a mean absolute value of 1
    shape_weights: np.ndarray  # from 0 to 1, as they become reliable


@dataclass(frozen=True, eq=False)
class PastErrors:
    """Arrays are by horizon (one step, then `steps`), factor and date."""

    errors: list[Imputation]
    deviations: np.ndarray  # forecast
    origin_indices: np.ndarray  # into the dates
    steps: int

    def estimate_offsets(self, deltas: np.ndarray, priors: np.ndarray) -> Offsets:
        """`deltas` is by origin, book and factor.

        `priors` holds the ratios that the pairs' correlations imply, by horizon, origin and book.
        """
        net, total, weights = self._compute_errors(0, deltas, priors[0][..., None])
        long_run = _estimate_ratios(net, total, HALF_LIFE, priors[0][..., None], PRIOR_OUTCOMES)
        excess = np.ones(net.shape)
        for half_life, weight in RECENT_WEIGHTS.items():
            excess += weight * (_estimate_ratios(net, total, half_life, long_run, 1) / long_run - 1)
        earlier = np.concatenate([priors[0][..., None], (long_run * excess)[..., :-1]], axis=-1)
        excess *= _estimate_ratios(net / earlier, total, FEEDBACK_HALF_LIFE, 1, 2) ** FEEDBACK_EXPONENT
        signs = np.sign(np.tensordot(deltas, self.errors[0].moves, 1))
        shapes, shape_weights = self._estimate_shapes(signs * net, weights, long_run * excess)
        # When a model's recent ranges were too narrow or too wide, a spread's change with its own errors.
        recent, typical = (
            self._estimate_latest_ratios(total, MEAN_ERROR * weights, half_life, 1, 1)
            for half_life in GROSS_HALF_LIVES
        )
        ratios = self._select_origins(long_run)
        if self.steps > 1:
            prior = np.minimum(priors[1] * ratios / priors[0], 1)
            net, total, _ = self._compute_errors(1, deltas, prior[..., None])
            ratios = self._estimate_latest_ratios(net, total, HALF_LIFE, prior, PRIOR_OUTCOMES * self.steps)
        offset_shares = (1 - ratios).clip(0, 1)
        excess = self._select_origins(excess) * (recent / typical) ** offset_shares
        return Offsets(ratios * excess ** (self.steps**RECENT_EXPONENT), offset_shares, shapes, shape_weights)

    def _compute_errors(
        self, horizon_index: int, deltas: np.ndarray, priors: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """By origin, book and date: weighted net and gross absolute errors in deviations, and the weights.

        Where prices are missing, the ratio `priors` stands for the share of the variance that is unknown.
        """
        errors, magnitudes = self.errors[horizon_index], np.abs(deltas)
        total, shares = np.tensordot(magnitudes, errors.magnitudes, 1), errors.compute_known_shares(deltas)
        net = np.sqrt(shares) * np.abs(np.tensordot(deltas, errors.moves, 1)) + (1 - shares) * priors * total
        units = np.maximum(np.tensordot(magnitudes, self.deviations[horizon_index], 1), total / MAX_ERROR)
        weights = shares**KNOWN_EXPONENT * (total > 0)
        multipliers = weights / np.maximum(units, 1e-300)
        return net * multipliers, total * multipliers, weights

    def _estimate_shapes(
        self, net: np.ndarray, weights: np.ndarray, ratios: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From each signed error over the ratio that was estimated the day before."""
        is_past = np.arange(1, net.shape[-1]) <= self.origin_indices[:, None, None]
        is_used = (weights[..., 1:] > 0.5) & is_past
        counts = is_used.sum(axis=-1)
        errors = np.where(
            is_used, net[..., 1:] / np.maximum(weights[..., 1:], 0.5) / ratios[..., :-1], np.inf
        )
        indices = np.rint(LEVELS * (counts[..., None] - 1)).astype(int)
        quantiles = np.nan_to_num(np.take_along_axis(np.sort(errors), indices, axis=-1), posinf=0)
        quantiles -= (quantiles @ QUANTILE_WEIGHTS)[..., None]
        means = np.abs(quantiles) @ QUANTILE_WEIGHTS
        shapes = quantiles / np.maximum(means, 1e-300)[..., None]
        return shapes, (means > 0) * counts**2 / (counts**2 + SHAPE_PRIOR_OUTCOMES**2)

    def _estimate_latest_ratios(
        self,
        numerators: np.ndarray,
        denominators: np.ndarray,
        half_life: float,
        prior: np.ndarray | float,
        prior_count: int,
    ) -> np.ndarray:
        """`_estimate_ratios` at the origins alone."""
        ages = self.origin_indices[:, None] - np.arange(numerators.shape[-1])
        weights, prior_sum = np.exp2(-ages / half_life) * (ages >= 0), prior_count * MEAN_ERROR
        return (np.matvec(numerators, weights) + prior * prior_sum) / (
            np.matvec(denominators, weights) + prior_sum
        )

    def _select_origins(self, values: np.ndarray) -> np.ndarray:
        return values[np.arange(len(values)), :, self.origin_indices]


def _estimate_ratios(
    numerators: np.ndarray,
    denominators: np.ndarray,
    half_life: float,
    prior: np.ndarray | float,
    prior_count: int,
) -> np.ndarray:
    """By date, the ratio of two exponentially weighted sums, with `prior_count` outcomes of `prior`."""
    growth = np.exp2(np.arange(numerators.shape[-1]) / half_life)
    prior_sums = prior_count * MEAN_ERROR * growth
    return ((numerators * growth).cumsum(axis=-1) + prior * prior_sums) / (
        (denominators * growth).cumsum(axis=-1) + prior_sums
    )
