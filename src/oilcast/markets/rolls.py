"""Contract rolls in front-month series."""

import numpy as np
import pandas as pd

from oilcast.markets.curves import Curve
from oilcast.markets.expiries import find_prompt_months
from oilcast.markets.periods import DAY, MONTH, to_days

# A vendor may switch to the next contract this many days before the prompt one expires.
MAX_EARLY_ROLL_DAYS = 10
# An early roll requires the value to be this many times closer to the next contract than to the prompt one.
MIN_DISTANCE_RATIO = 3


def compute_roll_gaps(series: pd.Series, expiry_table: np.ndarray, curve: Curve | None) -> pd.Series:
    """The part of each date's change that is due to a roll: 0 without one, NaN if `curve` cannot tell.

    `series.diff() - gaps` is the change of one contract. A date's gap depends on no later row.
    """
    dates, values = to_days(series.index), series.to_numpy()
    held_months = find_prompt_months(expiry_table, dates)
    previous_settlements = np.full(len(dates), np.nan)[1:]
    if curve is not None:
        row_indices = curve.find_exact_rows(dates)
        prompt_distances, next_distances = (
            np.abs(values - curve.get_settlements(row_indices, months))
            for months in (held_months, held_months + MONTH)
        )
        is_near_expiry = curve.get_expiries(held_months) - dates <= MAX_EARLY_ROLL_DAYS * DAY
        has_rolled = is_near_expiry & (MIN_DISTANCE_RATIO * next_distances < prompt_distances)
        held_months = held_months + has_rolled * MONTH
        # On a date that the curve lacks, an early roll stays in effect.
        held_months = np.where(row_indices < 0, np.maximum.accumulate(held_months), held_months)
        previous_settlements = curve.get_settlements(row_indices[:-1], held_months[1:])
    gaps = np.zeros(len(dates))
    gaps[1:] = np.where(held_months[1:] == held_months[:-1], 0.0, previous_settlements - values[:-1])
    return pd.Series(gaps, series.index, name=series.name)
