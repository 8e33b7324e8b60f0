"""The risk factors that have no forecasting model: implied volatility and exchange rates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oilcast.markets.periods import DAY, to_days
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.risk.valuation import MarketState
from oilcast.risk.valuation.market_data import VOLATILITY_INDEX, get_latest
from oilcast.simulation.factors import Factor

VOLATILITY, CURRENCY = -1, -2  # in place of a factor's rank
HALF_LIVES, PRIOR_OUTCOMES = (20, 250), 10
# A Student-t with 4 degrees of freedom and unit variance. Its closed form saves the import of SciPy.
_ROOTS = np.sqrt(4 * LEVELS * (1 - LEVELS))
STUDENT_QUANTILES = np.sign(LEVELS - 0.5) * np.sqrt(2 * np.cos(np.arccos(_ROOTS) / 3) / _ROOTS - 2)
MEAN_ABSOLUTE_RATIO = 0.71  # its mean absolute value
MAX_AGE_DAYS = 4
# Typical of OVX and of the euro from 2007 to 2015. A book's own past errors replace them.
PRIOR_DEVIATIONS = {VOLATILITY: 0.048, CURRENCY: 0.006}  # of a day's log change
PRICE_CORRELATIONS = {VOLATILITY: -0.35, CURRENCY: 0.15}
MUTUAL_CORRELATIONS = {VOLATILITY: 0.8, CURRENCY: 0.5}
VOLATILITY_SKEW, MAX_LOG_CHANGE = 0.08, 2  # it jumps up further than down
# Volatility reverts, so its deviation grows with this power of time, for half a year.
VOLATILITY_EXPONENT, MAX_VOLATILITY_DAYS = 0.4, 126


@dataclass(frozen=True, eq=False)
class IndexSeries:
    kind: int
    values: pd.Series  # empty if there are none

    @classmethod
    def from_state(cls, factor: Factor, state: MarketState) -> IndexSeries:
        values = state.data.volatility_index if factor.market == VOLATILITY_INDEX else None
        if factor.rank == CURRENCY:
            values = state.data.snapshot.get_exchange_rates(factor.market)
        return cls(factor.rank, pd.Series([], pd.DatetimeIndex([]), float) if values is None else values)

    def compute_moves(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns. NaN where a value is missing or old."""
        dates = np.append(to_days(self.values.index), np.datetime64("NaT", "D"))
        start_rows, end_rows = (np.searchsorted(dates[:-1], bound, "right") - 1 for bound in (starts, ends))
        ages = np.maximum(starts - dates[start_rows], ends - dates[end_rows])
        moves = get_latest(self.values, ends) / get_latest(self.values, starts) - 1
        return np.where((ages <= MAX_AGE_DAYS * DAY) & (end_rows > start_rows), moves, np.nan)

    def forecast_deviations(self, origins: np.ndarray, days: float) -> np.ndarray:
        """Of the log change over `days`."""
        deviations = np.nan_to_num(get_latest(self._deviations, origins), nan=PRIOR_DEVIATIONS[self.kind])
        if self.kind == VOLATILITY:
            return deviations * min(days, MAX_VOLATILITY_DAYS) ** VOLATILITY_EXPONENT
        return deviations * np.sqrt(days)

    def forecast_quantiles(self, origins: np.ndarray, days: float) -> np.ndarray:
        """Of the return over `days`, by origin and level. Its mean is zero."""
        scores = STUDENT_QUANTILES
        if self.kind == VOLATILITY:
            scores = scores * np.exp(VOLATILITY_SKEW * scores.clip(-3, 3))
        returns = np.expm1(
            np.minimum(self.forecast_deviations(origins, days)[:, None] * scores, MAX_LOG_CHANGE)
        )
        return returns - (returns @ QUANTILE_WEIGHTS)[:, None]

    @cached_property
    def _deviations(self) -> pd.Series:
        """Of a day's log change, by date. A weekly or monthly series is scaled by the square root of time."""
        dates = to_days(self.values.index)
        changes = np.diff(np.log(self.values.to_numpy())) / np.sqrt(
            np.busday_count(dates[:-1], dates[1:]).clip(1)
        )
        magnitudes = pd.Series(np.abs(changes) / MEAN_ABSOLUTE_RATIO, self.values.index[1:])
        recent, typical = (magnitudes.ewm(halflife=half_life).mean() for half_life in HALF_LIVES)
        prior_weights = np.exp(-np.arange(len(changes)) / PRIOR_OUTCOMES)
        return (1 - prior_weights) * (recent * typical) ** 0.5 + prior_weights * PRIOR_DEVIATIONS[self.kind]


def get_volatility_factor(market: str, state: MarketState) -> Factor:
    """OVX for an oil market, if the data has it."""
    uses_index = state.data.uses_index(state.get_market(market), np.array(state.date))
    return Factor(VOLATILITY_INDEX if uses_index else market, VOLATILITY)


def extend_correlations(correlations: np.ndarray, kinds: list[int]) -> np.ndarray:
    """Price factors' correlations, by origin, followed by those of indices that follow the prices' mean."""
    count, sums = correlations.shape[-1], correlations.sum(axis=-1)
    levels = (sums / np.sqrt(sums.sum(axis=-1, keepdims=True).clip(1))).clip(-1, 1)
    slopes = np.array([PRICE_CORRELATIONS[kind] for kind in kinds])
    mutual = np.array([MUTUAL_CORRELATIONS[kind] for kind in kinds])
    block = np.where(np.equal.outer(kinds, kinds), mutual, np.outer(slopes, slopes))
    np.fill_diagonal(block, 1)
    extended = np.pad(correlations, ((0, 0), (0, len(kinds)), (0, len(kinds))))
    extended[:, :count, count:] = levels[..., None] * slopes
    extended[:, count:, :count], extended[:, count:, count:] = extended[:, :count, count:].mT, block
    return extended
