"""The joint distribution of a book's risk factors over one horizon, and draws from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.risk.var.model.indices import STUDENT_QUANTILES
from oilcast.risk.var.model.widths import PastErrors
from oilcast.simulation.copula import assign_by_rank, create_generator, iter_variance_multipliers
from oilcast.simulation.dependence import compute_root
from oilcast.simulation.factors import SPOT, Factor

# How far what offsets takes a Student-t's shape, and that of its own past errors.
STUDENT_WEIGHT, PAST_SHAPE_WEIGHT = 0.3, 0.5
MIN_RATIO = 1e-6
GRADIENT_STEP = 0.01  # of the book's VaR, in one factor's mean absolute P&L


@dataclass(frozen=True, eq=False)
class Distribution:
    """Arrays are indexed by origin first. Scales are mean absolute deviations of returns.

    The nodes are drawn: spot prices, the contracts of CURVE_RANKS and indices. `weights` interpolates the
    factors between them, and a contract has a residual of its own.
    """

    nodes: list[Factor]
    weights: np.ndarray  # by factor and node
    days: float
    means: np.ndarray  # by node, as are the next three
    quantiles: np.ndarray  # less the means
    scales: np.ndarray  # of the move after the origin
    correlations: np.ndarray  # of those moves, over one step and the horizon
    nowcast_covariances: np.ndarray
    residuals: np.ndarray  # by factor, as is the next
    roll_errors: np.ndarray
    past_errors: PastErrors

    def draw_nodes(self, seed: int, date: np.datetime64, path_count: int, batch_count: int = 1) -> np.ndarray:
        """By origin, node and path, and then a standard residual. No book changes a stream of draws."""
        multipliers = iter_variance_multipliers(create_generator(seed, date), path_count)
        day_count = max(round(self.days), 1)
        innovations = np.array(
            [
                create_generator(seed, date, *label).standard_normal(path_count, dtype=np.float32)
                for label in (*self.nodes, ["residual"])
            ]
        )
        innovations *= np.sqrt(sum(next(multipliers) for _ in range(day_count)) / day_count)
        latents = self._roots[0].astype(np.float32) @ innovations[:-1]
        quantiles = (self.means[..., None] + self.quantiles)[:, :, None].repeat(batch_count, axis=2)
        moves = assign_by_rank(latents.reshape(*quantiles.shape[:3], -1), quantiles).reshape(latents.shape)
        return np.concatenate([moves, np.broadcast_to(innovations[-1], moves[:, :1].shape)], axis=1)

    def interpolate_moves(self, draws: np.ndarray) -> np.ndarray:
        """The factors' returns, from `draw_nodes`."""
        return self.weights.astype(np.float32) @ draws[:, :-1]

    def draw_moves(self, deltas: np.ndarray, draws: np.ndarray, batch_count: int = 1) -> np.ndarray:
        """`interpolate_moves`, with the correction for one book."""
        directions, corrections = self.compute_corrections(deltas, draws, batch_count)
        weights = np.broadcast_to(self.weights, (len(draws), *self.weights.shape))
        weights = np.concatenate([weights, directions.mT], axis=-1, dtype=np.float32)
        return weights @ np.concatenate([draws[:, :-1], corrections], axis=1)

    def compute_corrections(
        self, deltas: np.ndarray, draws: np.ndarray, batch_count: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each book, the smallest change to the moves that gives its deltas `forecast_quantiles`.

        It is the product of a direction, by origin, book and factor, and of an amount for each path. So the
        linear part of a book's VaR has no sampling error.
        """
        pnl = (deltas @ self.weights).astype(np.float32) @ draws[:, :-1]
        residuals = np.linalg.norm(deltas * self.residuals[:, None], axis=-1, keepdims=True)
        noise = residuals.astype(np.float32) * draws[:, -1:]
        quantiles = self.forecast_quantiles(deltas)[:, :, None].repeat(batch_count, axis=2)
        corrected = assign_by_rank((pnl + noise).reshape(*quantiles.shape[:3], -1), quantiles)
        return self._compute_directions(deltas), corrected.reshape(pnl.shape) - pnl

    def forecast_quantiles(self, deltas: np.ndarray) -> np.ndarray:
        """Those of the P&L of `deltas`, by origin, book and level. One price has its forecast table's."""
        node_deltas, scales = deltas @ self.weights, self.scales @ self.weights.T
        gross = (np.abs(deltas) * scales[:, None]).sum(axis=-1)
        amounts = node_deltas * self.scales[:, None]
        # Pairwise estimates need not be consistent, but their repair would blur the closest pairs.
        variances = np.maximum(
            (amounts @ self.correlations * amounts).sum(axis=-1),
            0.25 * ((amounts @ compute_root(self.correlations)) ** 2).sum(axis=-1),
        )
        variances += ((deltas * self.residuals[:, None]) ** 2).sum(axis=-1)
        priors = (np.sqrt(variances) / np.maximum(gross, 1e-300)).clip(MIN_RATIO, 1)
        offsets = self.past_errors.estimate_offsets(deltas, priors)
        roll_errors = offsets.offset_shares * (deltas * self.roll_errors[:, None]).sum(axis=-1)
        nowcast_variances = (node_deltas @ self.nowcast_covariances * node_deltas).sum(axis=-1).clip(0)
        widths = np.sqrt((offsets.ratios * gross) ** 2 + roll_errors**2 + nowcast_variances)

        quantiles = self.weights @ self.quantiles
        shapes = _normalize_shapes(deltas.clip(0) @ quantiles + deltas.clip(max=0) @ quantiles[..., ::-1])
        student = _normalize_shapes(STUDENT_QUANTILES)
        past_shapes = student + offsets.shape_weights[..., None] * (offsets.shapes - student)
        past_weight = PAST_SHAPE_WEIGHT / np.sqrt(self.past_errors.steps)
        shapes += offsets.offset_shares[..., None] * (
            STUDENT_WEIGHT * (student - shapes) + past_weight * (past_shapes - shapes)
        )
        # Spot's spikes are not its contracts', so outright positions in those take their own tails too.
        spot_scales = (self.scales * [node.rank == SPOT for node in self.nodes]) @ self.weights.T
        curve_shares = 1 - (np.abs(deltas) * spot_scales[:, None]).sum(axis=-1) / np.maximum(gross, 1e-300)
        own_weights = past_weight * offsets.shape_weights * curve_shares * (1 - offsets.offset_shares)
        shapes += own_weights[..., None] * (offsets.shapes - shapes)
        return node_deltas @ self.means[..., None] + widths[..., None] * shapes

    def compute_gradient_gaps(self, deltas: np.ndarray, tail: float) -> tuple[np.ndarray, float]:
        """By factor, the derivative of one book's linear VaR less the expected loss at it; and that VaR.

        The two differ because past errors set the book's width, and covariances set the draws.
        """
        level_index, means = np.abs(LEVELS - tail).argmin(), self.weights @ self.means[0]
        var = -self.forecast_quantiles(deltas)[0, 0, level_index]
        steps = GRADIENT_STEP * abs(var) / (self.weights @ self.scales[0]) + 1e-9
        upper, lower = (
            self.forecast_quantiles(deltas + sign * np.diag(steps))[0, :, level_index] for sign in (1, -1)
        )
        expected_returns = means - self._compute_directions(deltas)[0, 0] * (var + deltas[0, 0] @ means)
        return (lower - upper) / (2 * steps) + expected_returns, float(var)

    def _compute_directions(self, deltas: np.ndarray) -> np.ndarray:
        """The factors' regression slopes on the P&L of `deltas`."""
        roots = self._roots[1]
        slopes = (
            deltas @ self.weights @ roots @ roots.mT @ self.weights.T + deltas * self.residuals[:, None] ** 2
        )
        return slopes / np.maximum((slopes * deltas).sum(axis=-1, keepdims=True), 1e-200)

    @cached_property
    def _roots(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the nodes' correlations, and of their covariances."""
        covariances = self.correlations[1] * self.scales[..., None] * self.scales[:, None]
        covariances += self.nowcast_covariances
        scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))[..., None] + 1e-100
        roots = compute_root(covariances / scales / scales.mT)
        return roots, roots * scales


def _normalize_shapes(quantiles: np.ndarray) -> np.ndarray:
    return quantiles / np.maximum(np.abs(quantiles) @ QUANTILE_WEIGHTS, 1e-300)[..., None]
