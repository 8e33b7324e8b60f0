"""The copula: correlated normal variables, scaled by a stochastic volatility that all factors share.

The shared volatility gives joint tails, and its persistence gives volatility clustering. Draws become prices
by their ranks, so their marginals equal the forecast table's whatever the model.
"""

import zlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from oilcast.forecasting.normal import compute_normal_quantiles
from oilcast.models.levels import LEVELS

# Of the log variance, in trading days. The initial deviation was chosen on data before 2016.
INITIAL_DEVIATION = 0.5
STATIONARY_DEVIATION = 0.8
PERSISTENCE = 0.98
BATCH_COUNT = 16  # independent randomisations in a sample, whose spread gives the sampling error
CHUNK_CELLS = 2**15  # so that temporary arrays stay in the CPU's cache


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


def draw_innovations(
    generator: np.random.Generator, days: float, factor_count: int, path_count: int, batch_count: int = 1
) -> np.ndarray:
    """Uncorrelated draws, by factor and path, distributed as a path's innovations summed over `days`."""
    uniforms = _draw_uniforms(generator, factor_count + 1, path_count, batch_count)
    multipliers = iter_variance_multipliers(generator, 2**14)
    variances = np.sort(np.mean([next(multipliers) for _ in range(max(round(days), 1))], axis=0))
    return _to_normal(uniforms[1:]) * np.sqrt(variances[(uniforms[0] * (len(variances) - 1)).astype(int)])


def draw_normals(generator: np.random.Generator, variable_count: int, path_count: int) -> np.ndarray:
    return _to_normal(_draw_uniforms(generator, variable_count, path_count, 1))


def _draw_uniforms(
    generator: np.random.Generator, variable_count: int, path_count: int, batch_count: int
) -> np.ndarray:
    """Each batch is a randomly shifted Kronecker sequence, which converges faster than random draws."""
    increments = np.sqrt(_list_primes(variable_count))[:, None, None]
    points = generator.random((variable_count, batch_count, 1)) + increments * np.arange(
        path_count // batch_count
    )
    return (points - np.floor(points)).reshape(variable_count, -1).clip(1e-9, 1 - 1e-9)


def _to_normal(uniforms: np.ndarray) -> np.ndarray:
    return np.array([compute_normal_quantiles(row) for row in uniforms], np.float32)


def assign_by_rank(draws: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Values with the ranks of `draws` and the `quantiles` at LEVELS, along the last axis of each."""
    path_count = draws.shape[-1]
    lower_indices, weights = _get_interpolation(path_count)
    counts = np.bincount(lower_indices, minlength=len(LEVELS) - 1)
    quantiles = quantiles.astype(draws.dtype).reshape(-1, len(LEVELS))
    rows = draws.reshape(-1, path_count)
    values, chunk_size = np.empty_like(rows, order="C"), max(1, CHUNK_CELLS // path_count)
    for start in range(0, len(rows), chunk_size):
        chunk = slice(start, start + chunk_size)
        ordered = np.repeat(np.diff(quantiles[chunk]), counts, axis=-1)
        ordered *= weights
        ordered += np.repeat(quantiles[chunk, :-1], counts, axis=-1)
        values[chunk].reshape(-1)[_argsort_rows(rows[chunk])] = ordered
    return values.reshape(draws.shape)


def _argsort_rows(rows: np.ndarray) -> np.ndarray:
    """Flat indices. Sorting doubles whose lowest bits hold their index is twice as fast as `np.argsort`."""
    keys, mask = rows.astype(np.float64, order="C"), 2 ** rows.size.bit_length() - 1
    bits = keys.view(np.int64)
    bits &= ~mask
    bits |= np.arange(rows.size).reshape(rows.shape)
    keys.sort()
    bits &= mask
    return bits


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


def _list_primes(count: int) -> np.ndarray:
    is_prime = np.ones(20 * count + 2, dtype=bool)
    for number in range(2, int(len(is_prime) ** 0.5) + 1):
        is_prime[number * number :: number] = False
    return np.flatnonzero(is_prime)[2 : count + 2]
