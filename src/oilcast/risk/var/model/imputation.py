"""Returns that are missing, estimated from those of the other factors on the same date."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oilcast.simulation.factors import SPOT, Factor

SPOT_PENALTY = 0.02  # of a spot price's variance, so that a local spike does not move whole curves


class _Gap(NamedTuple):
    """The dates on which the same factors are missing."""

    columns: np.ndarray
    is_missing: np.ndarray
    slopes: np.ndarray  # by missing and known factor
    covariances: np.ndarray  # of the missing factors, given the others


@dataclass(frozen=True, eq=False)
class Imputation:
    """Arrays are by factor and date."""

    observed: np.ndarray  # with NaN
    covariances: np.ndarray
    gaps: list[_Gap]

    @classmethod
    def from_moves(cls, moves: np.ndarray, factors: list[Factor], covariances: np.ndarray) -> Imputation:
        is_missing, gaps = np.isnan(moves), []
        columns = np.flatnonzero(is_missing.any(axis=0))
        patterns, pattern_indices = np.unique(
            np.packbits(is_missing[:, columns], axis=0), axis=1, return_inverse=True
        )
        penalties = [SPOT_PENALTY if factor.rank == SPOT else 1e-6 for factor in factors]
        penalized = covariances + np.diag(np.diag(covariances) * penalties + 1e-30)
        for pattern_index in range(patterns.shape[1]):
            selected = columns[pattern_indices == pattern_index]
            missing, known = is_missing[:, selected[0]], ~is_missing[:, selected[0]]
            cross = covariances[np.ix_(known, missing)]
            slopes = np.linalg.solve(penalized[np.ix_(known, known)], cross).T
            gaps.append(
                _Gap(selected, missing, slopes, covariances[np.ix_(missing, missing)] - slopes @ cross)
            )
        return cls(moves, covariances, gaps)

    @cached_property
    def moves(self) -> np.ndarray:
        """A NaN becomes its conditional mean."""
        return self.fill_moves()

    def fill_moves(self, noise: np.ndarray | None = None) -> np.ndarray:
        """`moves`, plus the unexplained part of `noise` where one is missing."""
        moves = self.observed.copy()
        for columns, is_missing, slopes, _ in self.gaps:
            missing, known = np.ix_(is_missing, columns), np.ix_(~is_missing, columns)
            moves[missing] = slopes @ moves[known]
            if noise is not None:
                moves[missing] += noise[missing] - slopes @ noise[known]
        return moves

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """Absolute moves. An imputed one is scaled up to its factor's deviation."""
        magnitudes, variances = np.abs(self.moves), np.diag(self.covariances) + 1e-30
        for columns, is_missing, _, covariances in self.gaps:
            shares = 1 - np.diag(covariances) / variances[is_missing]
            magnitudes[np.ix_(is_missing, columns)] /= np.sqrt(shares.clip(1e-6))[:, None]
        return magnitudes

    def compute_known_shares(self, deltas: np.ndarray) -> np.ndarray:
        """By book and date, the share of the variance of the P&L that the known moves explain."""
        variances = (deltas @ self.covariances * deltas).sum(axis=-1) + 1e-300
        shares = np.ones((*deltas.shape[:-1], len(self.gaps) + 1))  # by gap, then for complete dates
        gap_indices = np.full(self.observed.shape[1], -1)
        for index, (columns, is_missing, _, covariances) in enumerate(self.gaps):
            missing, gap_indices[columns] = deltas[..., is_missing], index
            shares[..., index] -= np.vecdot(missing @ covariances, missing) / variances
        return shares.clip(0, 1).take(gap_indices, axis=-1)
