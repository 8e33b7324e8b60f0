"""The prices from which a book's moves start under a scenario."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oilcast.risk.var.exposures import Valuation
from oilcast.simulation.factors import Factor, Models
from oilcast.simulation.scenarios import shift_prices


@dataclass(frozen=True)
class PriceShift:
    models: Models
    log_shifts: Mapping[Factor, float]  # empty without a scenario

    def shift_moves(self, moves: np.ndarray, factors: list[Factor]) -> np.ndarray:
        """`moves`, by factor and sample, start at the shifted prices; the result starts at today's."""
        if not self.log_shifts:
            return moves
        shifted = np.empty_like(moves)
        for index, factor in enumerate(factors):
            history = self.models[factor.market].history
            last, base = float(history.prices[-1]), float(history.bases[-1])
            prices = shift_prices(last + base * moves[index], self.log_shifts[factor], history.floors[-1])
            shifted[index] = (prices - last) / base
        return shifted

    def compute_offsets(self, valuation: Valuation) -> np.ndarray:
        """Each position's P&L from the shift alone, which is no part of its risk."""
        no_move = np.zeros((len(valuation.factors), 1))
        pnl = valuation.compute_positions(np.hstack([no_move, self.shift_moves(no_move, valuation.factors)]))
        return pnl[:, 1] - pnl[:, 0]
