"""Returns that are missing, estimated from those of the other factors on the same date."""

import numpy as np

from oilcast.simulation.factors import SPOT, Factor

SPOT_PENALTY = 0.02  # of a spot price's variance, so that a local spike does not move whole curves


def impute_moves(
    moves: np.ndarray, factors: list[Factor], covariances: np.ndarray, noise: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """By factor and date, the completed `moves`, and the unexplained fraction of each one's deviation.

    A NaN becomes its conditional mean, plus the unexplained part of `noise`.
    """
    is_missing, variances = np.isnan(moves), np.diag(covariances) + 1e-30
    columns, moves, fractions = np.flatnonzero(is_missing.any(axis=0)), moves.copy(), np.zeros(moves.shape)
    patterns, pattern_indices = np.unique(
        np.packbits(is_missing[:, columns], axis=0), axis=1, return_inverse=True
    )
    penalized = covariances + np.diag(
        variances * [SPOT_PENALTY if rank == SPOT else 1e-6 for _, rank in factors]
    )
    for pattern_index in range(patterns.shape[1]):
        selected = columns[pattern_indices == pattern_index]
        missing, known = is_missing[:, selected[0]], ~is_missing[:, selected[0]]
        cross, cells = covariances[np.ix_(known, missing)], np.ix_(missing, selected)
        slopes = np.linalg.solve(penalized[np.ix_(known, known)], cross).T
        moves[cells] = slopes @ moves[np.ix_(known, selected)]
        fractions[cells] = np.sqrt((1 - (slopes * cross.T).sum(axis=1) / variances[missing]).clip(0))[:, None]
        if noise is not None:
            moves[cells] += noise[cells] - slopes @ noise[np.ix_(known, selected)]
    return moves, fractions
