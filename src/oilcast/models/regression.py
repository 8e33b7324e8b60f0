"""The base of har and ensemble: a Student-t regression for the next step, and one for each later block."""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from pydantic import PositiveFloat

from oilcast.features.calibration import compute_width_factors
from oilcast.features.history import History
from oilcast.models.base import Model, Steps, normalize_importance
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.models.location_scale import (
    Design,
    estimate_residual_quantiles,
    fit_location,
    fit_location_scale,
)

LEADS = (1, 5, 21, 63)  # the last step of each block
CORRECTION_POWERS = np.array([1, 0.5, 0, 0])  # by block: recent errors say little about later steps
MAX_MEAN_LEAD = 5  # further out, no drift is forecast
MEAN_SHRINKAGE = 0.85  # allows for out-of-sample decay of the mean coefficients
MIN_BLOCK_COUNT = 10
SHAPE_HALF_LIFE = 4000


class ScaleRegression[SettingsT: ScaleRegression.Settings](Model[SettingsT]):
    """Returns are measured in the history's own volatility estimate, which the regressions then correct."""

    class Settings(Model.Settings):
        half_lives: tuple[PositiveFloat, ...]  # one member each

    uses_features = False
    corrects_width = False  # in a fit that was stored without it, as in the backtest that it was promoted on

    @abstractmethod
    def build_designs(self, history: History) -> tuple[Design, Design]:
        """The inputs of the location and of the log scale."""

    def fit(self, history: History, steps: int) -> None:
        self.fit_coefficients(*self.build_designs(history), history, steps)

    def fit_coefficients(self, location: Design, scale: Design, history: History, steps: int) -> None:
        returns, volatility = history.returns, history.volatility
        rows = np.arange(min(60, len(history) // 10), len(history) - 1)
        outcome, x, z = (
            returns[rows + 1] / volatility[rows],
            location.select_rows(rows),
            scale.select_rows(rows),
        )
        half_lives = self.settings.half_lives
        members = [
            fit_location_scale(outcome, x, z, _compute_decay_weights(rows, half_life))
            for half_life in half_lives
        ]
        # Members are linear in the same inputs, so their average is one more such regression.
        beta, gamma = (np.mean(coefficients, axis=0) for coefficients in zip(*members, strict=True))
        beta *= MEAN_SHRINKAGE
        shape = estimate_residual_quantiles(
            (outcome - x.values @ beta) / np.exp(z.values @ gamma),
            _compute_decay_weights(rows, SHAPE_HALF_LIFE),
        )
        deviation = np.sqrt(shape**2 @ QUANTILE_WEIGHTS)
        self.shape, gamma[0] = shape / deviation, gamma[0] + np.log(deviation)
        self.betas, self.gammas, self.corrects_width = [beta], [gamma], True
        effects = np.r_[beta * x.values.std(axis=0), gamma * z.values.std(axis=0)]
        self.importance = normalize_importance(
            [*(f"{n} (mean)" for n in x.names), *(f"{n} (scale)" for n in z.names)], effects
        )
        for previous_lead, lead in pairwise(LEADS):
            if previous_lead < steps and len(rows) - lead >= MIN_BLOCK_COUNT * (lead - previous_lead):
                self._fit_block(history, rows[: 1 - lead], previous_lead, lead, location, scale)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return self.apply_coefficients(*self.build_designs(history), history, origins)

    def apply_coefficients(
        self, location: Design, scale: Design, history: History, origins: np.ndarray
    ) -> Steps:
        """The designs hold the last rows of `history`, from at least WINDOW rows before the first origin."""
        indices, volatility = origins - len(history), history.volatility[origins, None]
        block_sizes = np.diff(LEADS[: len(self.betas)], prepend=0)
        means = location.values[indices] @ np.transpose(self.betas) * volatility / np.sqrt(block_sizes)
        scales = np.exp(scale.values[indices] @ np.transpose(self.gammas)) * volatility
        if self.corrects_width:
            corrections = self._compute_corrections(location, scale, history)[indices, None]
            scales *= corrections ** CORRECTION_POWERS[: len(block_sizes)]
        return Steps(
            np.repeat(means, block_sizes, axis=1), np.repeat(scales, block_sizes, axis=1), self.shape
        )

    def _compute_corrections(self, location: Design, scale: Design, history: History) -> np.ndarray:
        """For each row of the designs, the factor that the recent one-step errors call for."""
        row_count = len(scale.values)
        outcomes = history.returns[-row_count:][1:] / history.volatility[-row_count:-1]
        errors = (outcomes - location.values[:-1] @ self.betas[0]) / np.exp(
            scale.values[:-1] @ self.gammas[0]
        )
        low, high = np.interp([0.1, 0.9], LEVELS, self.shape)
        factors = compute_width_factors(np.r_[np.nan, (2 * errors - low - high) / (high - low)])
        # A nowcast is no outcome.
        last_published = max(row_count - history.nowcast_count - 1, 0)
        return factors[np.minimum(np.arange(row_count), last_published)]

    def _fit_block(
        self,
        history: History,
        rows: np.ndarray,
        previous_lead: int,
        lead: int,
        location: Design,
        scale: Design,
    ) -> None:
        block_size, x, z = lead - previous_lead, location.select_rows(rows), scale.select_rows(rows)
        block = (
            history.returns[rows[:, None] + np.arange(previous_lead + 1, lead + 1)]
            / history.volatility[rows, None]
        )
        weights = _compute_decay_weights(rows, max(self.settings.half_lives))
        # The block's realised volatility estimates its scale much more precisely than its sum does.
        realised = np.sqrt(np.mean(block**2, axis=1) + 0.01)
        log_variance = 0.12 * block_size  # of its log, over overlapping blocks
        weighted = z.values.T * weights / log_variance
        gamma = np.linalg.solve(weighted @ z.values + np.diag(z.prior**-2), weighted @ np.log(realised))
        gamma[0] += np.log(np.average((realised / np.exp(z.values @ gamma)) ** 2, weights=weights)) / 2
        beta = np.zeros(len(x.prior))
        if lead <= MAX_MEAN_LEAD:
            sums = block.sum(axis=1) / np.sqrt(block_size)
            beta = fit_location(sums, x.scale_prior(2), weights * 2 / block_size)
        self.betas.append(MEAN_SHRINKAGE * beta)
        self.gammas.append(gamma)


def _compute_decay_weights(rows: np.ndarray, half_life: float) -> np.ndarray:
    return 0.5 ** ((rows[-1] - rows) / half_life)
