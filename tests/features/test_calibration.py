import numpy as np
import pytest
from scipy import stats
from simulated import compound_returns, make_series, make_walk_forward

from oilcast.evaluation.metrics import is_covered
from oilcast.features.calibration import WINDOW, compute_width_factors

ERRORS = np.random.default_rng(0).standard_t(6, 20_000) / stats.t.ppf(0.9, 6)


@pytest.mark.parametrize(("scale", "expected"), [(1, 1), (1.3, 1.2), (1 / 1.3, 1 / 1.16)])
def test_factor_corrects_most_of_a_wrong_width(scale, expected):
    assert np.median(compute_width_factors(scale * ERRORS)) == pytest.approx(expected, abs=0.04)


def test_factor_uses_only_its_window_and_is_robust_to_an_outlier():
    factors = compute_width_factors(ERRORS[:500])
    assert compute_width_factors(ERRORS[300 - WINDOW : 300])[-1] == pytest.approx(factors[299], rel=1e-12)
    assert compute_width_factors(np.r_[ERRORS[:500], 1e6])[-1] < 1.07 * factors[-1]


@pytest.mark.parametrize("model", ["har", "ensemble"])
def test_range_recovers_when_implied_volatility_stops_describing_the_market(model):
    random = np.random.default_rng(1)
    deviations = 0.01 * np.exp(0.6 * np.sin(np.arange(2087) / 15))
    returns = deviations * random.standard_t(8, 2087)
    returns[-260:] *= 2  # in 2017
    series = {"wti": compound_returns(returns), "ovx": make_series(100 * 252**0.5 * deviations, "ovx")}
    walk = make_walk_forward(model, series)
    targets = walk.list_targets(["daily"], [1]).dropna()[-220:]
    coverage = is_covered(walk.forecast(targets), 0.8).mean()
    walk.load_fit(2017).model.corrects_width = False
    assert is_covered(walk.forecast(targets), 0.8).mean() + 0.05 < coverage < 0.85
