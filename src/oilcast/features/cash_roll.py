"""Cash WTI in the days after an expiry, when it moves from the expired contract to the next one."""

import numpy as np
import pandas as pd

from oilcast.markets.contract_matrix import ContractMatrix
from oilcast.markets.periods import MONTH, to_days

ROLL_DAYS = 5  # weekdays after an expiry on which the price can be that of either contract
HALF_LIFE_ROLLS = 6  # the day of the move has changed several times
ERROR_FRACTION = 0.55  # of the spread at expiry
MAX_DEVIATION = 1.5  # in spreads
FULL_WEIGHT_SPREAD = 0.005  # as a fraction of the price; a smaller spread says little about the timing


def estimate_cash_roll(
    spot: pd.Series, levels: pd.Series, matrix: ContractMatrix
) -> tuple[pd.Series, pd.Series]:
    """For each date of the proxy `levels`, spot's expected offset from it, and that offset's deviation.

    The offset is the fraction of the spread by which spot differed on the same day of recent rolls.
    """
    dates = to_days(levels.index)
    rows, ages = matrix.find_asof_rows(dates)
    day_counts = np.busday_count(matrix.curve.get_expiries(matrix.prompt_months[rows] - MONTH), dates)
    is_rolling = (ages == 0) & (day_counts <= ROLL_DAYS)
    spreads = is_rolling * matrix.expiry_spreads[rows]
    basis = spot.reindex(levels.index).to_numpy() - levels.to_numpy()
    deviations = basis - pd.Series(np.where(is_rolling, np.nan, basis)).ffill().to_numpy()
    full_weight_spread = FULL_WEIGHT_SPREAD * abs(spot.iloc[-1])
    fractions = np.zeros(len(dates))
    for day_count in range(1, ROLL_DAYS + 1):
        past = np.flatnonzero((day_counts == day_count) & (spreads != 0) & np.isfinite(deviations))
        weights = 0.5 ** (np.arange(len(past))[::-1] / HALF_LIFE_ROLLS)
        weights *= (spreads[past] / np.maximum(np.abs(spreads[past]), full_weight_spread)) ** 2
        observed = (deviations[past] / spreads[past]).clip(-MAX_DEVIATION, MAX_DEVIATION)
        fractions[day_counts == day_count] = weights @ observed / (weights.sum() + 1)
    return pd.Series(fractions * spreads, levels.index), pd.Series(
        ERROR_FRACTION * np.abs(spreads), levels.index
    )
