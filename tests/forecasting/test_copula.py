import numpy as np
import pytest
from scipy.stats import norm

from oilcast.models.levels import LEVELS
from oilcast.simulation.copula import assign_by_rank, compute_quantiles


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_assigned_values_have_the_draws_ranks_and_the_given_quantiles(dtype):
    draws = np.random.default_rng(0).normal(size=(2048, 3, 20)).astype(dtype).T  # not contiguous
    quantiles = np.arange(1, 61).reshape(20, 3, 1) * norm.ppf(LEVELS)
    values = assign_by_rank(draws, quantiles)
    assert (np.diff(np.take_along_axis(draws, values.argsort(), axis=-1)) >= 0).all()
    assert compute_quantiles(values) == pytest.approx(quantiles, abs=0.1)
