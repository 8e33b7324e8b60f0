"""Forward prices: the price at which a market's spot on a later date is valued today."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oilcast.features.forward import CONTRACT_COUNT
from oilcast.features.history import History
from oilcast.markets.curves import Curve
from oilcast.markets.periods import DAY, MONTH
from oilcast.models.curve_drift import MAX_CURVE_AGE_DAYS

# The time constants with which spot's premium over the prompt contract decays along the curve.
OWN_BASIS_DECAY_DAYS = 30
FOLLOWED_BASIS_DECAY_DAYS = 90
CONVERGENCE_DAYS = 42


def compute_convergence(days: np.ndarray | int) -> np.ndarray:
    """The fraction of the gap between a model's mean and the curve that contracts close in `days`.

    Over days a contract has no drift, but over months it must end where the model expects spot to be.
    """
    return -np.expm1(-((days / CONVERGENCE_DAYS) ** 2))


@dataclass(frozen=True, eq=False)
class Forwards:
    """Without a settlement in the last MAX_CURVE_AGE_DAYS, the curve is flat at the spot price.

    `rows` index the history. They broadcast with the other argument of each method.
    """

    history: History

    @cached_property
    def curve(self) -> Curve | None:
        curve = self.history.curve
        return curve if curve is not None and len(curve) and self.history.frequency == "daily" else None

    @property
    def owns_curve(self) -> bool:
        return self.history.curve_market == self.history.market

    def get_prompt_months(self, dates: np.ndarray) -> np.ndarray:
        if self.curve is None:
            return dates.astype("datetime64[M]") + MONTH
        return self.curve.get_prompt_months(dates)

    def get_expiries(self, months: np.ndarray) -> np.ndarray:
        if self.curve is None:
            return months.astype("datetime64[D]") - DAY
        return self.curve.get_expiries(months)

    def get_ranks(self, dates: np.ndarray, months: np.ndarray) -> np.ndarray:
        """1 for the contract that is prompt on the date, 2 for the next, and so on."""
        return (months - self.get_prompt_months(dates)).astype(int) + 1

    def has_curve(self, rows: np.ndarray, max_age: int = MAX_CURVE_AGE_DAYS) -> np.ndarray:
        """Whether there is a settlement in the last `max_age` weekdays."""
        if self.curve is None or (forward_prices := self.history.forward_prices) is None:
            return np.zeros(np.shape(rows), bool)
        _, ages = forward_prices.find_rows(self.history.dates[rows])
        return ages <= max_age

    def price_contracts(self, rows: np.ndarray, months: np.ndarray) -> np.ndarray:
        """Settlements in the market's unit. An unquoted contract takes the nearest earlier one's."""
        history = self.history
        spot_prices, forward_prices = history.prices[rows], history.forward_prices
        if self.curve is None or forward_prices is None:
            return np.broadcast_to(spot_prices, np.broadcast_shapes(np.shape(rows), np.shape(months)))
        curve_rows = self._curve_rows[rows]
        quoted = self.curve.get_settlements(self.curve.find_rows(forward_prices.dates[curve_rows]), months)
        columns = (months - forward_prices.prompt_months[curve_rows]).astype(int)
        filled = forward_prices.settlements[curve_rows, columns.clip(0, CONTRACT_COUNT - 1)]
        ratios = 1 if self.owns_curve else history.curve_ratios[rows]
        return np.where(curve_rows >= 0, ratios * np.where(np.isnan(quoted), filled, quoted), spot_prices)

    def price_dates(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The contract that is prompt on each date, plus the remaining part of today's basis."""
        origins = self.history.dates[rows]
        basis = self.history.prices[rows] - self.price_contracts(rows, self.get_prompt_months(origins))
        contracts = self.price_contracts(rows, self.get_prompt_months(dates))
        return contracts + basis * self.compute_basis_weights(dates - origins)

    def compute_basis_weights(self, distances: np.ndarray) -> np.ndarray:
        decay_days = OWN_BASIS_DECAY_DAYS if self.owns_curve else FOLLOWED_BASIS_DECAY_DAYS
        return np.exp(-np.maximum(distances / DAY, 0) / decay_days)

    @cached_property
    def _curve_rows(self) -> np.ndarray:
        """For each row of the history, the curve's latest row, or -1 if that is too old."""
        history = self.history
        if self.curve is None or history.forward_prices is None:
            return np.full(len(history), -1)
        curve_rows, ages = history.forward_prices.find_rows(history.dates)
        return np.where(ages <= MAX_CURVE_AGE_DAYS, curve_rows, -1)
