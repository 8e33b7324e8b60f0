"""Each position's VaR and expected shortfall, as if it were the whole book."""

import numpy as np

from oilcast.evaluation.risk_backtests import compute_expected_shortfall, compute_var
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.risk.var.exposures import Exposures
from oilcast.risk.var.model.distribution import Distribution
from oilcast.simulation.copula import compute_quantiles

CHUNK_SIZE = 128
PATH_COUNT, MAX_FULL_LEGS = 8192, 300
# With more legs there are fewer paths, and only those that a position's deltas rank worst are revalued.
REDUCED_PATH_COUNT, CANDIDATE_MARGIN = 2048, 0.08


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
    exposures: Exposures, distribution: Distribution, confidence: float, seed: int, date: np.datetime64
) -> np.ndarray:
    """`measure_tail` by position."""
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
    is_full = np.isin(legs.position_indices, distinct).sum() <= MAX_FULL_LEGS
    draws = distribution.draw_nodes(seed, date, PATH_COUNT if is_full else REDUCED_PATH_COUNT)
    share = 1 if is_full else 2 * (1 - confidence) + CANDIDATE_MARGIN
    changes = exposures.compute_changes(exposures.add_bridges(distribution.interpolate_moves(draws)))[0]
    for chunk in np.split(np.sort(distinct), range(CHUNK_SIZE, len(distinct), CHUNK_SIZE)):
        pnl = _simulate_positions(exposures, distribution, draws, changes, chunk, sensitivities[chunk], share)
        results[:, chunk] = measure_tail(pnl, confidence)
    return results[:, distinct[inverse]] * norms / np.maximum(norms[distinct[inverse]], 1e-300)


def _simulate_positions(
    exposures: Exposures,
    distribution: Distribution,
    draws: np.ndarray,
    changes: np.ndarray,
    positions: np.ndarray,
    sensitivities: np.ndarray,
    share: float,
) -> np.ndarray:
    """P&L by position and path, each with its own correction. Only the lowest `share` is exact."""
    legs, loadings = exposures.legs, exposures.loadings[0, :, : len(exposures.factors)]
    directions, corrections = (
        array[0] for array in distribution.compute_corrections((sensitivities @ loadings)[None], draws)
    )
    slopes = (directions @ loadings.T).astype(np.float32)
    proxies = sensitivities.astype(np.float32) @ changes + corrections
    count = int(share * proxies.shape[1])
    paths = np.argpartition(proxies, count - 1)[:, :count]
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
