"""Standardization of inputs, with statistics of the training rows only."""

import numpy as np
import pandas as pd


def fit_scaling(training_values: np.ndarray) -> np.ndarray:
    """Return each column's mean and inverse standard deviation. The latter is 0 for a constant column."""
    columns = pd.DataFrame(training_values)
    mean, deviation = columns.mean().to_numpy(), columns.std(ddof=0).to_numpy()
    is_varying = deviation > 1e-12 * np.abs(mean)
    inverse = np.divide(1, deviation, out=np.zeros_like(deviation), where=is_varying)
    return np.nan_to_num(np.stack([mean, inverse]))


def apply_scaling(values: np.ndarray, scaling: np.ndarray, limit: float = 8.0) -> np.ndarray:
    """Standardize `values`, impute NaN with the training mean, and clip at `limit` deviations."""
    standardized = (values - scaling[0]) * scaling[1]
    return np.where(np.isnan(standardized), 0.0, standardized).clip(-limit, limit)
