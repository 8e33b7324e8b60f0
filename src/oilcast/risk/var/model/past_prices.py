"""The risk factors' returns between past dates, with those that are missing estimated from the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oilcast.features.history import History
from oilcast.markets.definitions import Sampling
from oilcast.markets.periods import DAY, STALE_DAYS
from oilcast.risk.var.model.factor_model import FactorModel
from oilcast.risk.var.model.imputation import Imputation
from oilcast.simulation.dependence import get_finest_frequency
from oilcast.simulation.factors import SPOT, Factor, compute_contract_moves, compute_spot_changes, find_rows

MIN_MATERIAL_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class PastPrices:
    model: FactorModel
    factors: list[Factor]
    dates: np.ndarray
    days: float  # the horizon whose correlations impute missing moves

    @cached_property
    def covariances(self) -> np.ndarray:
        return self.model.estimate_covariances(self.factors, self.days)

    def read_moves(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns between the dates with these indices, by factor and pair of dates. NaN where unknown."""
        moves, start_dates, end_dates = (
            np.empty((len(self.factors), len(ends))),
            self.dates[starts],
            self.dates[ends],
        )
        for index, factor in enumerate(self.factors):
            if factor.rank < SPOT:
                moves[index] = self.model.get_series(factor).compute_moves(start_dates, end_dates)
            elif factor.rank == SPOT:
                moves[index] = self._read_spot_moves(factor.market, start_dates, end_dates)
                indices = [
                    i
                    for i, (market, rank) in enumerate(self.factors)
                    if market == factor.market and rank > SPOT
                ]
                ranks, history = [self.factors[i].rank for i in indices], self.model.histories[factor.market]
                moves[indices] = compute_contract_moves(history, ranks, start_dates, end_dates)
        return moves

    def impute_moves(self, starts: np.ndarray, ends: np.ndarray) -> Imputation:
        return Imputation.from_moves(self.read_moves(starts, ends), self.factors, self.covariances)

    def compute_moves(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return self.impute_moves(starts, ends).moves

    def _read_spot_moves(self, market: str, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        history = self.model.histories[market]
        start_rows, end_rows = (
            find_rows(history, dates).clip(max=history.observed_count - 1) for dates in (starts, ends)
        )
        multipliers = 1.0
        if history.frequency != "daily":  # a shorter span has the square root of its share of the last change
            start_rows = np.minimum(start_rows, end_rows - 1)
            spans = np.abs(history.dates[end_rows] - history.dates[start_rows])
            multipliers = np.sqrt(np.minimum((ends - starts) / np.maximum(spans, DAY), 1))
        ages = np.maximum(starts - history.dates[start_rows], ends - history.dates[end_rows])
        is_known = (start_rows >= 0) & (
            ages <= STALE_DAYS[history.frequency] * (1 + (history.frequency != "daily")) * DAY
        )
        moves = multipliers * compute_spot_changes(history, start_rows, end_rows) / history.bases[start_rows]
        return np.where(is_known, moves, np.nan)


def list_stress_dates(
    by_market: Mapping[str, History], amounts: Mapping[str, float]
) -> tuple[np.ndarray, Sampling]:
    """The dates on which any material market has a price and none has a holiday, and their frequency.

    So a market with a short history shortens nothing. `amounts` is each market's gross value.
    """
    threshold = MIN_MATERIAL_SHARE * max(amounts.values())
    histories = [by_market[market] for market, amount in amounts.items() if amount >= threshold]
    frequency = get_finest_frequency(histories)
    observed = [
        history.dates[: history.observed_count] for history in histories if history.frequency == frequency
    ]
    dates = np.unique(np.concatenate(observed))
    for own_dates in observed:
        ages = dates - own_dates[np.searchsorted(own_dates, dates, "right") - 1]
        dates = dates[(ages <= 0 * DAY) | (ages > STALE_DAYS[frequency] * DAY)]
    return dates, frequency
