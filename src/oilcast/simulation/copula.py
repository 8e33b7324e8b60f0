"""The copula: correlated normal variables, scaled by a stochastic volatility that all factors share.

The shared volatility gives joint tails, and its persistence gives volatility clustering. Draws become prices
by their ranks, so their marginals equal the forecast table's whatever the model.
"""

import zlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from oilcast.models.levels import LEVELS

# Of the log variance, in trading days. The initial deviation was chosen on data before 2016.
INITIAL_DEVIATION = 0.5
STATIONARY_DEVIATION = 0.8
PERSISTENCE = 0.98


def create_generator(seed: int, origin: np.datetime64, *labels: str | int) -> np.random.Generator:
    """Each tuple of `labels`, such as a factor, has its own stream."""
    day_number = int(origin.astype("datetime64[D]").astype(int)) % 2**32
    return np.random.default_rng([seed, day_number, *(zlib.crc32(str(label).encode()) for label in labels)])


def iter_variance_multipliers(generator: np.random.Generator, path_count: int) -> Iterator[np.ndarray]:
    """Each day's variance multiplier for each path, with mean one."""
    log_variance = INITIAL_DEVIATION * generator.standard_normal(path_count, dtype=np.float32)
    innovation_deviation = STATIONARY_DEVIATION * (1 - PERSISTENCE**2) ** 0.5
    while True:
        multipliers = np.exp(log_variance)
        yield multipliers / multipliers.mean()
        innovations = generator.standard_normal(path_count, dtype=np.float32)
        log_variance = PERSISTENCE * log_variance + innovation_deviation * innovations


def assign_by_rank(draws: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Values with the ranks of `draws` and the `quantiles` at LEVELS, along the last axis of each."""
    lower_indices, weights = _get_interpolation(draws.shape[-1])
    quantiles = quantiles.astype(draws.dtype).reshape(*draws.shape[:-1], len(LEVELS))
    ordered = np.diff(quantiles).take(lower_indices, axis=-1) * weights + quantiles.take(
        lower_indices, axis=-1
    )
    values = np.empty(draws.shape, draws.dtype)
    np.put_along_axis(values, np.argsort(draws), ordered, axis=-1)
    return values


def compute_quantiles(samples: np.ndarray, levels: np.ndarray = LEVELS) -> np.ndarray:
    """Quantiles along the last axis: the inverse of `assign_by_rank`."""
    path_count = samples.shape[-1]
    ordered = np.sort(samples)
    indices = np.interp(_to_laplace(levels), _to_laplace(_get_midpoints(path_count)), np.arange(path_count))
    lower_indices = indices.astype(int).clip(max=path_count - 2)
    lower, upper = (ordered[..., lower_indices + offset].astype(float) for offset in (0, 1))
    return lower + (indices - lower_indices) * (upper - lower)


@lru_cache(maxsize=4)
def _get_interpolation(path_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Tails are exponential between LEVELS and beyond them, as in the forecast table's expected shortfall."""
    nodes, points = _to_laplace(LEVELS), _to_laplace(_get_midpoints(path_count))
    lower_indices = np.searchsorted(nodes, points).clip(1, len(nodes) - 1) - 1
    return lower_indices, ((points - nodes[lower_indices]) / np.diff(nodes)[lower_indices]).astype(np.float32)


def _get_midpoints(path_count: int) -> np.ndarray:
    return (np.arange(path_count) + 0.5) / path_count


def _to_laplace(levels: np.ndarray) -> np.ndarray:
    return np.sign(0.5 - levels) * np.log(2 * np.minimum(levels, 1 - levels))
