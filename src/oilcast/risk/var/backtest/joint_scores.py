"""Proper scores of a joint forecast. `samples` is indexed by origin, variable and sample."""

import numpy as np

MAX_SAMPLES = 512


def compute_energy_score(samples: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2, with X' from a fixed permutation. For one variable it is CRPS."""
    samples = samples[..., :MAX_SAMPLES]
    shuffled = samples[..., np.random.default_rng(0).permutation(samples.shape[-1])]
    distances = np.linalg.norm(samples - outcomes[..., None].astype(samples.dtype), axis=1)
    pair_distances = np.linalg.norm(shuffled - np.roll(shuffled, 1, axis=-1), axis=1)
    return distances.mean(axis=1) - pair_distances.mean(axis=1) / 2


def compute_variogram_score(samples: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Scheuerer and Hamill's score of order 0.5, summed over pairs of variables. NaN for one variable."""
    left, right = np.triu_indices(outcomes.shape[1], 1)
    if not len(left):
        return np.full(len(outcomes), np.nan)
    samples = samples[..., :MAX_SAMPLES]
    expected = np.sqrt(np.abs(samples[:, left] - samples[:, right])).mean(axis=-1)
    return ((np.sqrt(np.abs(outcomes[:, left] - outcomes[:, right])) - expected) ** 2).sum(axis=1)
