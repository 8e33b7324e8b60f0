"""Joint draws of the risk factors' returns over one horizon: the paths' distribution, without the paths."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oilcast.forecasting.moments import StepMoments
from oilcast.forecasting.targets import build_targets
from oilcast.models.levels import QUANTILE_WEIGHTS
from oilcast.simulation.copula import assign_by_rank
from oilcast.simulation.dependence import Dependence, compute_nowcast_correlations, compute_root
from oilcast.simulation.factors import SPOT, MarketModel, Models


@dataclass(frozen=True)
class Marginals:
    """A market's distribution for each of several forecasts."""

    means: np.ndarray
    quantiles: np.ndarray  # at LEVELS, in the last axis
    variances: np.ndarray  # of the return after the origin
    nowcast_variances: np.ndarray  # of the price at the origin, as a return

    @property
    def move_fractions(self) -> np.ndarray:
        """The fraction of the deviation that arises after the origin."""
        return np.sqrt(self.variances / (self.variances + self.nowcast_variances))

    @property
    def mean_deviations(self) -> np.ndarray:
        """The mean absolute deviation of the price's move after the origin."""
        return np.abs(self.quantiles - self.means[:, None]) @ QUANTILE_WEIGHTS * self.move_fractions


def forecast_marginals(model: MarketModel, rows: np.ndarray, steps: np.ndarray) -> Marginals:
    """The forecast table's distribution of the price `steps` after each of `rows`."""
    history, predictor = model.history, model.predictor
    rows, steps = np.broadcast_arrays(rows, steps)
    origins, origin_indices = np.unique(rows, return_inverse=True)
    horizons, horizon_indices = np.unique(steps, return_inverse=True)
    targets = build_targets(history, history.frequency, horizons.tolist(), origins)
    targets = targets.iloc[origin_indices * len(horizons) + horizon_indices].reset_index(drop=True)
    prediction = predictor.predict_steps(history, origins, int(horizons[-1]))
    values = predictor.forecast(history, targets, prediction)
    moments = StepMoments(prediction, history, origins, int(horizons[-1]))
    variances = moments.cumulative_variance[origin_indices, steps - 1]
    nowcast_variances = (history.nowcast_errors[rows] / history.bases[rows]) ** 2
    return Marginals(values[:, 0], values[:, 1:], variances, nowcast_variances)


@dataclass(frozen=True)
class MoveDistribution:
    """The joint distribution of the factors' returns. Arrays are indexed by origin, then factor."""

    quantiles: np.ndarray
    roots: np.ndarray

    @classmethod
    def from_models(
        cls,
        models: Models,
        dependence: Dependence,
        rows: Mapping[str, np.ndarray],
        steps: Mapping[str, np.ndarray],
        days: float,
    ) -> MoveDistribution:
        """`steps` counts each market's own periods. A fraction of one scales by the square root of time."""
        drifts, deviations, move_fractions = {}, {}, {}
        for market, market_rows in rows.items():
            history = models[market].history
            whole_steps = np.ceil(steps[market] - 1e-9).astype(int)
            marginals = forecast_marginals(models[market], market_rows, whole_steps)
            fractions, bases = steps[market] / whole_steps, history.bases[market_rows]
            drifts[market] = fractions * (marginals.means - history.prices[market_rows]) / bases
            centered = marginals.quantiles - marginals.means[:, None]
            deviations[market] = centered * (np.sqrt(fractions) / bases)[:, None]
            move_fractions[market] = marginals.move_fractions
        scales = dependence.get_scales(days)
        quantiles, loadings = [], np.ones_like(scales)
        for index, (market, rank) in enumerate(dependence.factors):
            if rank == SPOT:
                quantiles.append(drifts[market][:, None] + deviations[market])
                loadings[:, index] = move_fractions[market]
            else:
                # A settlement is observed, so it has no nowcast error, and no drift is forecast for it.
                quantiles.append(deviations[market] * (scales[:, index] * move_fractions[market])[:, None])
        correlations = dependence.get_correlations(days) * loadings[:, :, None] * loadings[:, None]
        error_loadings = np.sqrt(1 - loadings**2)
        error_correlations = compute_nowcast_correlations(models, dependence)
        correlations += error_correlations * error_loadings[:, :, None] * error_loadings[:, None]
        diagonal = np.arange(len(dependence.factors))
        correlations[:, diagonal, diagonal] = 1
        return cls(np.stack(quantiles, axis=1), compute_root(correlations))

    def draw_moves(self, innovations: np.ndarray) -> np.ndarray:
        """Returns by origin, factor and path, from `copula.draw_innovations`."""
        return assign_by_rank(self.roots.astype(np.float32) @ innovations, self.quantiles)
