import numpy as np
import pytest
from known_forecasts import make_forecasts
from scipy import stats

from oilcast.errors import OilcastError
from oilcast.evaluation import risk_backtests as risk
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.reporting.summaries import summarize_risk_backtest


@pytest.mark.parametrize("confidence", risk.CONFIDENCES)
@pytest.mark.parametrize("shape", [stats.norm(0.5), stats.t(4), stats.skewnorm(-4)])
def test_var_and_shortfall_match_the_distribution(confidence, shape):
    table = make_forecasts(rows=1)
    table.loc[0, QUANTILE_COLUMNS] = table["last"][0] + shape.ppf(LEVELS)
    low, high = shape.ppf([1 - confidence, confidence])
    exact = {
        "long": (-low, -shape.expect(ub=low, conditional=True)),
        "short": (high, shape.expect(lb=high, conditional=True)),
    }
    for side, (var, shortfall) in exact.items():
        assert risk.compute_var(table, confidence, side) == pytest.approx(var)
        assert risk.compute_expected_shortfall(table, confidence, side) == pytest.approx(shortfall, rel=0.012)


def test_an_unknown_side_is_refused():
    with pytest.raises(OilcastError, match="long or short"):
        risk.compute_var(make_forecasts(rows=1), 0.99, "Long")


def test_coverage_tests_match_scipy_likelihood_ratios():
    exceeded = np.random.default_rng(0).random(600) < 0.07
    count = stats.power_divergence([exceeded.sum(), (~exceeded).sum()], [30, 570], lambda_="log-likelihood")
    pairs = stats.contingency.crosstab(exceeded[:-1], exceeded[1:]).count
    runs = stats.chi2_contingency(pairs, correction=False, lambda_="log-likelihood")
    assert risk.run_kupiec_test(exceeded, 0.05) == pytest.approx((count.statistic, count.pvalue))
    assert risk.run_independence_test(exceeded) == pytest.approx((runs.statistic, runs.pvalue))
    both = stats.chi2.sf(count.statistic + runs.statistic, 2)
    assert risk.run_christoffersen_test(exceeded, 0.05).pvalue == pytest.approx(both)
    assert risk.run_kupiec_test(np.zeros(250, dtype=bool), 0.01).statistic == pytest.approx(
        -500 * np.log(0.99)
    )


def test_only_christoffersen_detects_a_cluster():
    exceeded = np.arange(1000) < 10
    assert (
        risk.run_christoffersen_test(exceeded, 0.01).pvalue
        < 1e-6
        < 0.99
        < risk.run_kupiec_test(exceeded, 0.01).pvalue
    )


def test_the_backtests_have_their_size():
    probabilities = np.random.default_rng(0).random((1000, 1000))
    pvalues = [
        [
            risk.run_kupiec_test(sample < 0.05, 0.05)[1],
            risk.run_christoffersen_test(sample < 0.05, 0.05)[1],
            risk.run_du_escanciano_test(sample, 0.025)[1],
        ]
        for sample in probabilities
    ]
    assert np.mean(np.array(pvalues) < 0.05, axis=0) == pytest.approx(0.05, abs=0.02)


def test_the_basel_zone_follows_the_binomial_zones_of_the_last_250_days():
    for count in range(13):
        probability = stats.binom.cdf(count, 250, 0.01)
        zone = "green" if probability < 0.95 else "yellow" if probability < 0.9999 else "red"
        assert risk.get_basel_zone(np.arange(300) < 50 + count) == zone
    assert risk.get_basel_zone(np.zeros(249)) is None


def test_the_true_pair_minimises_the_fissler_ziegel_loss():
    loss, var = stats.norm.ppf(np.linspace(1e-5, 1 - 1e-5, 50_000)), stats.norm.ppf(0.975)
    shortfall, scales = stats.norm.pdf(var) / 0.025, (0.9, 1, 1.1)
    means = {
        (a, b): risk.compute_fz0_loss(loss, a * var, b * shortfall, 0.025).mean()
        for a in scales
        for b in scales
    }
    assert min(means, key=means.get) == (1, 1)
    assert means[1, 1] == pytest.approx(np.log(shortfall), abs=0.005)


def test_backtest_accepts_true_forecasts_and_rejects_biased_ones():
    true, high = (risk.backtest_risk(make_forecasts(rows=2000, shift=shift)) for shift in (0, 0.5))
    assert summarize_risk_backtest(true.assign(model="m")).startswith("No backtest rejects")
    assert true["basel"].notna().tolist() == [False, False, True] * 2
    assert ((high["exceedances"] > high["expected"]) == (high["side"] == "long")).all()
    assert ((high["shortfall_ratio"] > 1) & (high["p_shortfall"] < 0.001))[:3].all()
    assert "long at 97.5%" in summarize_risk_backtest(high.assign(model="m"))


def test_overlapping_outcomes_are_subsampled_and_have_no_basel_zone():
    result = risk.backtest_risk(make_forecasts(rows=2000, horizon=5))
    assert (result["outcomes"] == 400).all()
    assert result["basel"].isna().all()
    assert "too few" in summarize_risk_backtest(risk.backtest_risk(make_forecasts(rows=25)).assign(model="m"))
