import numpy as np
import pytest
from simulated import compound_returns
from simulated_books import fit_models, get_models, simulate_snapshot

from oilcast.data.snapshot import Snapshot
from oilcast.simulation.dependence import compute_root, estimate_dependence
from oilcast.simulation.factors import Factor, list_market_factors

PAIR = [Factor("wti"), Factor("brent")]


@pytest.mark.parametrize("correlation", [-0.6, 0.0, 0.9])
def test_estimate_recovers_known_correlation(correlation):
    returns = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 1500)
    series = {
        name: compound_returns(0.01 * returns[:, index], name) for index, name in enumerate(["wti", "brent"])
    }
    models = fit_models(Snapshot(series))
    dependence = estimate_dependence(models, PAIR, models["wti"].history.dates[-150:], 10)
    for days in (1, 10):
        assert dependence.get_correlations(days)[:, 0, 1].mean() == pytest.approx(correlation, abs=0.15)


def test_estimate_at_an_origin_does_not_depend_on_later_origins():
    models = get_models()
    origins = models["wti"].history.dates[-30:]
    factors = [*list_market_factors(["wti"]), Factor("brent")]
    together, alone = (estimate_dependence(models, factors, dates, 10) for dates in (origins, origins[:1]))
    assert together.fisher_z[:, :1] == pytest.approx(alone.fisher_z)
    assert together.log_scales[:, :1] == pytest.approx(alone.log_scales)


def test_curve_scales_match_realized_volatility_ratios():
    model = get_models()["wti"]
    origin, curve = model.history.dates[-1:], simulate_snapshot().curves["wti"]
    scales = estimate_dependence({"wti": model}, [Factor("wti"), Factor("wti", 18)], origin, 1).get_scales(1)[
        0
    ]
    far_returns = np.diff(np.log(curve.settlements[-60:, 17]))
    expected = np.abs(far_returns).mean() / np.abs(np.diff(np.log(model.history.prices[-60:]))).mean()
    assert scales == pytest.approx([1, expected], rel=0.1)


def test_root_repairs_inconsistent_pairwise_correlations():
    valid, invalid = (np.array([[1, 0.9, 0.9], [0.9, 1, last], [0.9, last, 1]]) for last in (0.8, 0.2))
    assert compute_root(valid) @ compute_root(valid).T == pytest.approx(valid)
    repaired = compute_root(invalid) @ compute_root(invalid).T
    assert np.diag(repaired) == pytest.approx(1)
    assert repaired == pytest.approx(invalid, abs=0.15)
