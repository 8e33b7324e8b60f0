"""The probability levels at which every distribution is given."""

import numpy as np

PERCENTILES = np.arange(1, 100) / 100
LEVELS = np.sort(np.concatenate([PERCENTILES, [0.001, 0.005, 0.025, 0.975, 0.995, 0.999]]))
# The probability nearest to each level, so that `quantiles @ QUANTILE_WEIGHTS` is the distribution's mean.
QUANTILE_WEIGHTS = np.diff(np.concatenate([[0], (LEVELS[1:] + LEVELS[:-1]) / 2, [1]]))
TAIL_DEGREES_OF_FREEDOM = 4.0


def compute_student_quantiles(nu: float) -> np.ndarray:
    """Student-t quantiles with unit variance."""
    from scipy.special import stdtrit

    return stdtrit(nu, LEVELS) * np.sqrt((nu - 2) / nu)


def interpolate_quantiles(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Convert `quantiles` at `levels` to LEVELS, linearly in the quantiles of a Student-t distribution."""
    from scipy.interpolate import make_interp_spline

    reference = compute_student_quantiles(TAIL_DEGREES_OF_FREEDOM)
    return make_interp_spline(np.interp(levels, LEVELS, reference), quantiles, k=1, axis=-1)(reference)
