import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_forecasts import make_forecasts
from scipy import stats
from sklearn import metrics
from statsmodels.stats.diagnostic import pesaran_timmermann

from oilcast.errors import OilcastError
from oilcast.evaluation.direction import compute_direction_scores, run_pesaran_timmermann_test
from oilcast.evaluation.distribution import compute_probability_below, get_quantile
from oilcast.evaluation.metrics import compute_pinball_loss, compute_pit, crps, is_covered, score
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import PERCENTILES

PRICES = ["last", "mean", "actual", *QUANTILE_COLUMNS]


def test_crps_is_twice_the_mean_pinball_loss_and_near_the_closed_form():
    table = make_forecasts()
    losses = [metrics.mean_pinball_loss(table["actual"], table[f"q{p:g}"], alpha=p) for p in PERCENTILES]
    z = table["actual"] - table["mean"]
    exact = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    assert crps(table).mean() == pytest.approx(2 * np.mean(losses))
    assert crps(table).mean() == pytest.approx(exact.mean(), rel=0.012)
    assert compute_pinball_loss(table, 0.05).mean() == pytest.approx(losses[4])


def test_scores_match_independent_ones():
    table = make_forecasts(shift=0.3, scale=1.2)
    actual, mean, last, result = table["actual"], table["mean"], table["last"], score(table)
    move, size = 100 * (actual - last) / last, 100 * stats.foldnorm(0.3 / 1.2, scale=1.2).mean() / last
    variance = (100 / last) ** 2 * (1.2**2 + 0.3**2)
    exact = {
        "mse": metrics.mean_squared_error(actual, mean),
        "rmse": metrics.root_mean_squared_error(actual, mean),
        "mae": metrics.mean_absolute_error(actual, mean),
        "mape": 100 * metrics.mean_absolute_percentage_error(actual, mean),
        "r2": metrics.r2_score(actual, mean),
        "r2_oos": 1 - metrics.mean_squared_error(actual, mean) / metrics.mean_squared_error(actual, last),
        "coverage_80": np.mean(np.abs(actual - mean) <= 1.2 * stats.norm.ppf(0.9)),
        "width_95": 2.4 * stats.norm.ppf(0.975),
        "pit_distance": stats.kstest(compute_pit(table), "uniform").statistic,
    }
    from_quantiles = {
        "magnitude_rmse": metrics.root_mean_squared_error(move.abs(), size),
        "magnitude_mae": metrics.mean_absolute_error(move.abs(), size),
        "qlike": np.mean(np.log(variance) + move**2 / variance),
    }
    assert {name: result[name] for name in exact} == pytest.approx(exact)
    assert {name: result[name] for name in from_quantiles} == pytest.approx(from_quantiles, rel=0.005)
    assert compute_pit(table) == pytest.approx(stats.norm.cdf(actual, mean, 1.2), abs=0.001)


def test_unknown_outcomes_are_never_scored():
    table = make_forecasts(rows=50)
    table.loc[45:, "actual"] = np.nan
    for values in (crps(table), compute_pit(table), is_covered(table, 0.8), compute_pinball_loss(table, 0.5)):
        assert np.isnan(values).tolist() == [False] * 45 + [True] * 5
    assert score(table) == pytest.approx(score(table[:45]), nan_ok=True)
    assert score(table[45:]) == {"outcomes": 0}


def test_zero_and_negative_prices_keep_scores_finite():
    table = make_forecasts(shift=0.1)
    table[PRICES] -= table["actual"].iloc[100]
    assert np.isfinite(list(score(table).values())).all()


@given(st.floats(1e-3, 1e4))
def test_a_change_of_unit_scales_only_the_scores_that_have_one(unit):
    table = make_forecasts(rows=60, shift=0.1)
    before, after = score(table), score(table.assign(**table[PRICES] * unit))
    for name, power in {
        "crps": 1,
        "mse": 2,
        "mape": 0,
        "qlike": 0,
        "magnitude_mae": 0,
        "accuracy": 0,
    }.items():
        assert after[name] == pytest.approx(before[name] * unit**power)


@given(st.floats(0.001, 0.999))
def test_probability_inverts_the_quantiles(level):
    table = make_forecasts(rows=3)
    assert compute_probability_below(table, get_quantile(table, level)) == pytest.approx(level, abs=1e-8)


def test_probability_rises_through_both_tails_and_splits_a_tie():
    table = make_forecasts(rows=1)
    probabilities = [
        compute_probability_below(table, table["mean"][0] + gap)[0] for gap in np.linspace(-6, 6, 49)
    ]
    assert 0 < probabilities[0] < 0.001 < 0.999 < probabilities[-1] < 1
    assert (np.diff(probabilities) > 0).all()
    certain = make_forecasts(rows=1, scale=0)
    assert [compute_probability_below(certain, certain["mean"][0] + gap)[0] for gap in (-1, 0, 1)] == [
        0,
        0.5,
        1,
    ]
    with pytest.raises(OilcastError, match="is out of range"):
        get_quantile(table, 0.0001)


def test_direction_matches_independent_scores():
    random = np.random.default_rng(1)
    predicted = random.standard_normal(300)
    change, probability = (
        (0.2 * predicted + random.standard_normal(300)).round(1),
        stats.norm.cdf(predicted).round(1),
    )
    is_rise, predicted_up = change[change != 0] > 0, predicted[change != 0] > 0
    result = compute_direction_scores(change, predicted, probability)
    for name in ("accuracy", "precision", "recall", "f1"):
        assert result[name] == pytest.approx(getattr(metrics, f"{name}_score")(is_rise, predicted_up))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(is_rise, probability[change != 0]))
    counts = [result[name] for name in ("true_down", "false_up", "false_down", "true_up")]
    assert counts == metrics.confusion_matrix(is_rise, predicted_up).ravel().tolist()
    oracle = pesaran_timmermann(is_rise - 0.5, predicted_up - 0.5, alternative="larger")
    assert stats.norm.isf(run_pesaran_timmermann_test(change, predicted)) == pytest.approx(
        oracle.statistic, rel=0.005
    )


def test_no_change_predicts_no_direction():
    assert np.isnan(score(make_forecasts(shift=1e-12))["accuracy"])
    assert np.isnan(run_pesaran_timmermann_test(np.array([1.0, -1.0]), np.ones(2)))


def test_live_risk_measures_import_no_slow_library():
    libraries = {"scipy.stats", "statsmodels", "sklearn", "plotly"}
    code = f"import sys, oilcast.evaluation.breakdown; print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
