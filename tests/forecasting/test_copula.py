import numpy as np
import pytest
from scipy.stats import norm

from oilcast.forecasting.normal import compute_normal_cdf, compute_normal_quantiles
from oilcast.models.levels import LEVELS
from oilcast.simulation.copula import assign_by_rank, compute_quantiles


def test_normal_tables_match_scipy():
    scores = np.r_[np.random.default_rng(0).normal(0, 3, 5000), -np.inf, np.inf, np.nan]
    assert compute_normal_cdf(scores) == pytest.approx(norm.cdf(scores), abs=1e-8, nan_ok=True)
    levels = norm.cdf(scores[:-1]).clip(1e-9, 1 - 1e-9)
    assert compute_normal_quantiles(levels) == pytest.approx(norm.ppf(levels), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_assigned_values_have_the_draws_ranks_and_the_given_quantiles(dtype):
    draws = np.random.default_rng(0).normal(size=(2048, 3, 20)).astype(dtype).T  # not contiguous
    quantiles = np.arange(1, 61).reshape(20, 3, 1) * norm.ppf(LEVELS)
    values = assign_by_rank(draws, quantiles)
    assert (np.diff(np.take_along_axis(draws, values.argsort(), axis=-1)) >= 0).all()
    assert compute_quantiles(values) == pytest.approx(quantiles, abs=0.1)
