"""Each position's VaR and expected shortfall, as if it were the whole book."""

import numpy as np

from oilcast.evaluation.risk_backtests import compute_expected_shortfall, compute_var
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.risk.var.distribution import Distribution
from oilcast.risk.var.exposures import Exposures
from oilcast.runtime.console import track_progress
from oilcast.simulation.copula import compute_quantiles

CHUNK_SIZE = 128
# A position's value is monotonic in its prices, so only the paths with its worst prices are revalued.
CANDIDATE_MARGIN = 0.1


def measure_tail(pnl: np.ndarray, confidence: float) -> np.ndarray:
    """VaR and expected shortfall, by row of `pnl`, as a forecast table defines them."""
    table = dict(zip(QUANTILE_COLUMNS, compute_quantiles(pnl).T, strict=True)) | {"last": np.zeros(len(pnl))}
    return (
        np.array(
            [measure(table, confidence, "long") for measure in (compute_var, compute_expected_shortfall)]
        )
        + 0.0
    )


def compute_standalone_risk(
    exposures: Exposures, distribution: Distribution, draws: np.ndarray, confidence: float
) -> np.ndarray:
    """`measure_tail` by position, from `Distribution.draw_nodes`."""
    legs, results = exposures.legs, np.zeros((2, len(exposures.legs.positions)))
    sensitivities = exposures.compute_sensitivities(legs.position_indices, len(legs.positions))[0]
    # Linear positions whose sensitivities are proportional share one calculation.
    norms = np.linalg.norm(sensitivities, axis=1)
    keys = sensitivities @ np.random.default_rng(0).random(sensitivities.shape[1]) / np.maximum(norms, 1e-300)
    has_options = legs.sum_by_position(legs.option_signs != 0) > 0
    keys, norms = (
        np.where(has_options, 1e6 + np.arange(len(keys)), keys.round(11)),
        np.where(has_options, 1, norms),
    )
    _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
    changes = exposures.compute_changes(exposures.add_bridges(distribution.interpolate_moves(draws)))[0]
    chunks = np.split(np.sort(distinct), range(CHUNK_SIZE, len(distinct), CHUNK_SIZE))
    for chunk in track_progress(chunks, "risk: positions", len(chunks)):
        pnl = _simulate_positions(
            exposures, distribution, draws, changes, chunk, sensitivities[chunk], confidence
        )
        results[:, chunk] = measure_tail(pnl, confidence)
    return results[:, distinct[inverse]] * norms / np.maximum(norms[distinct[inverse]], 1e-300)


def _simulate_positions(
    exposures: Exposures,
    distribution: Distribution,
    draws: np.ndarray,
    changes: np.ndarray,
    positions: np.ndarray,
    sensitivities: np.ndarray,
    confidence: float,
) -> np.ndarray:
    """P&L by position and path, each with its own correction. Only the lower tail is exact."""
    legs, loadings = exposures.legs, exposures.loadings[0, :, : len(exposures.factors)]
    directions, corrections = (
        array[0] for array in distribution.compute_corrections((sensitivities @ loadings)[None], draws)
    )
    slopes = directions @ loadings.T
    weights = sensitivities.copy()
    weights[:, exposures.volatility_variables] = 0
    proxies = (
        weights.astype(np.float32) @ changes + (weights * slopes).sum(axis=1, keepdims=True) * corrections
    )
    count = int((2 * (1 - confidence) + CANDIDATE_MARGIN) * proxies.shape[1])
    paths = np.argpartition(proxies, count)[:, :count]
    corrections = np.take_along_axis(corrections, paths, axis=1)
    selection = np.flatnonzero(np.isin(legs.position_indices, positions))
    rows = np.searchsorted(positions, legs.position_indices[selection])

    def read_changes(variables: np.ndarray) -> np.ndarray:
        return (changes[variables[:, None], paths[rows]] + slopes[rows, variables, None] * corrections[rows])[
            None
        ]

    pnl = np.zeros(paths.shape)
    if len(selection):
        used_rows, starts = np.unique(rows, return_index=True)
        pnl[used_rows] = np.add.reduceat(exposures.compute_legs(selection, read_changes), starts)
    return np.pad(pnl, ((0, 0), (0, proxies.shape[1] - count)), "maximum")
