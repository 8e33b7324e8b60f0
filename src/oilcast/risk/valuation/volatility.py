"""The term structure of implied volatility, from OVX or from a market's own price changes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Chosen on WTI's options and prices before 2016.
LONG_RUN_VOLATILITY, REVERSION_RATE = 0.26, 2.5
INDEX_YEARS = 30 / 365


class TermStructure(NamedTuple):
    """Annualised fractions. The fields are arrays by date, or numbers."""

    level: np.ndarray  # at 30 days: OVX, for WTI
    long_run: np.ndarray

    def compute_volatilities(self, years: np.ndarray) -> np.ndarray:
        """The implied volatility of an option on the prompt price `years` from now. Arrays broadcast."""
        weights = np.minimum(_get_mean_decay(years) / _get_mean_decay(np.array(INDEX_YEARS)), 1)
        return np.sqrt(weights * self.level**2 + (1 - weights) * self.long_run**2)


def estimate_term_structure(returns: pd.Series, steps_per_year: int) -> pd.DataFrame:
    """The columns `level` and `long_run` by date, from the returns up to each."""
    sizes = returns.abs().clip(upper=0.25) * np.sqrt(steps_per_year * np.pi / 2)
    recent, typical = (sizes.ewm(halflife=days * steps_per_year / 252).mean() for days in (15, 500))
    return pd.DataFrame({"level": 1.1 * recent**0.7 * typical**0.3, "long_run": 0.9 * typical})


def _get_mean_decay(years: np.ndarray) -> np.ndarray:
    exponents = REVERSION_RATE * np.maximum(years, 1e-9)
    return -np.expm1(-exponents) / exponents
