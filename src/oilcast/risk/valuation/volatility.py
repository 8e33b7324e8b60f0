"""The term structure of implied volatility, from OVX or from a market's own price changes.

The constants fit data before 2016: WTI's six-month options, OVX, and the volatility of each contract.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

INDEX_YEARS = 30 / 365
# The level reverts, at this rate a year, to a multiple of the geometric mean of its recent and whole past.
REVERSION_RATE, LONG_RUN_MULTIPLE, LONG_RUN_HALF_LIFE = 1.6, 0.91, 60
# A distant contract lacks this fraction of the prompt one's volatility, which it gains as it nears expiry.
OIL_TRANSIENT_FRACTION, GAS_TRANSIENT_FRACTION, TRANSIENT_YEARS = 0.42, 0.75, 1.3
# An estimate of OVX from two moving averages of absolute returns.
REALISED_MULTIPLE, RECENT_EXPONENT, RECENT_HALF_LIFE, TYPICAL_HALF_LIFE = 1.18, 0.75, 10, 500
MAX_RETURN, MIN_RETURN_COUNT, DAYS_PER_YEAR = 0.25, 20, 252
MIN_VOLATILITY = 1e-4


class TermStructure(NamedTuple):
    """Annualised fractions. The fields are arrays by date, or numbers."""

    level: np.ndarray  # at 30 days: OVX, for WTI
    long_run: np.ndarray
    transient_fraction: float = 0.0

    def compute_volatilities(self, years: np.ndarray) -> np.ndarray:
        """The implied volatility of an option on the prompt price `years` from now. Arrays broadcast."""
        years = np.maximum(years, INDEX_YEARS)
        weights = _get_mean_decay(REVERSION_RATE * years) / _get_mean_decay(REVERSION_RATE * INDEX_YEARS)
        far, near = (
            1 - self.transient_fraction * (1 - _get_mean_decay(t / TRANSIENT_YEARS))
            for t in (years, INDEX_YEARS)
        )
        return far / near * self.level**weights * self.long_run ** (1 - weights)


def compute_long_run_levels(levels: pd.Series, steps_per_year: int = DAYS_PER_YEAR) -> pd.Series:
    half_life = LONG_RUN_HALF_LIFE * steps_per_year / DAYS_PER_YEAR
    logs = levels.transform("log")
    return LONG_RUN_MULTIPLE * (
        (logs.ewm(halflife=half_life).mean() + logs.expanding().mean()) / 2
    ).transform("exp")


def estimate_levels(returns: pd.Series, steps_per_year: int) -> pd.DataFrame:
    """By date, from the returns up to it: `level`, `long_run`, and the `typical` realised volatility."""
    step_days = DAYS_PER_YEAR / steps_per_year
    sizes = returns.abs().clip(upper=MAX_RETURN * step_days**0.5) * np.sqrt(steps_per_year * np.pi / 2)
    recent, typical = (
        sizes.ewm(halflife=max(days / step_days, 5), min_periods=MIN_RETURN_COUNT).mean().clip(MIN_VOLATILITY)
        for days in (RECENT_HALF_LIFE, TYPICAL_HALF_LIFE)
    )
    levels = REALISED_MULTIPLE * recent**RECENT_EXPONENT * typical ** (1 - RECENT_EXPONENT)
    long_runs = compute_long_run_levels(levels, steps_per_year)
    return pd.DataFrame({"level": levels, "long_run": long_runs, "typical": typical})


def _get_mean_decay(exponents: np.ndarray | float) -> np.ndarray:
    """The mean of exp(-x) from 0 to each exponent."""
    return -np.expm1(-exponents) / exponents
