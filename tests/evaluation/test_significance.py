import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import MCS, CircularBlockBootstrap
from hypothesis import given
from hypothesis import strategies as st
from known_forecasts import make_forecasts
from statsmodels.tsa.stattools import diebold_mariano_test

from oilcast.evaluation.significance import (
    adjust_pvalues,
    bootstrap_means,
    compute_confidence_set,
    compute_skill_interval,
    count_overlap,
    run_diebold_mariano_test,
    select_nonoverlapping_rows,
)


def simulate_equal_losses(random, rows, horizon, models):
    """Losses of equally good models, each the sum of the shocks over its horizon."""
    totals = random.standard_t(6, (rows + horizon, models)).cumsum(axis=0)
    return 20 * horizon + totals[horizon:] - totals[:-horizon]


def test_diebold_mariano_matches_statsmodels_without_overlap():
    actual, first, second = np.random.default_rng(0).standard_normal((3, 2000)) * [[1], [0.3], [0.36]]
    losses = (actual - first) ** 2, (actual - second) ** 2
    result, oracle = (
        run_diebold_mariano_test(*losses),
        diebold_mariano_test(actual, first, second, harvey_adj=True),
    )
    assert result.statistic == pytest.approx(oracle.statistic)
    assert oracle.pvalue < result.pvalue < oracle.pvalue + 0.002  # it has fewer degrees of freedom
    assert run_diebold_mariano_test(*losses, 1, "less").pvalue == pytest.approx(result.pvalue / 2)
    assert run_diebold_mariano_test(*losses, 1, "greater").pvalue == pytest.approx(1 - result.pvalue / 2)


@pytest.mark.parametrize(("rows", "horizon"), [(30, 1), (120, 1), (120, 3), (520, 4), (2500, 21)])
def test_diebold_mariano_has_its_size(rows, horizon):
    losses = simulate_equal_losses(np.random.default_rng(1), rows, horizon, 2000).T
    rejected = [
        run_diebold_mariano_test(*pair, horizon).pvalue < 0.05 for pair in losses.reshape(1000, 2, rows)
    ]
    assert 0.025 < np.mean(rejected) < 0.08


def test_diebold_mariano_edge_cases():
    loss = np.random.default_rng(0).random(50)
    assert run_diebold_mariano_test(loss, loss * (1 + 1e-14), 1, "less").pvalue == 1
    assert run_diebold_mariano_test(loss, loss + 1, 1, "less").pvalue < 1e-6
    assert np.isnan(run_diebold_mariano_test(loss, loss[::-1], 21).pvalue)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_matches_its_definition_and_ignores_nan(pvalues):
    ordered = sorted(pvalues)
    expected = [
        min(1, max((len(ordered) - rank) * other for rank, other in enumerate(ordered) if other <= pvalue))
        for pvalue in pvalues
    ]
    assert adjust_pvalues([np.nan, *pvalues]) == pytest.approx([np.nan, *expected], nan_ok=True)


def test_the_confidence_set_and_the_interval_match_arch():
    losses = simulate_equal_losses(np.random.default_rng(2), 1000, 1, 4) + np.array([0, 0.05, 0.12, 0.5])
    oracle = MCS(losses, 0.1, 2000, 10, bootstrap="circular", seed=0)
    oracle.compute()
    means = bootstrap_means(losses)
    assert compute_confidence_set(losses, means) == pytest.approx(
        oracle.pvalues.sort_index()["Pvalue"], abs=0.04
    )
    interval = CircularBlockBootstrap(10, losses, seed=0).conf_int(
        lambda rows: 1 - rows.mean(axis=0) / rows[:, 3].mean(), 2000, "percentile"
    )
    assert compute_skill_interval(means, 3) == pytest.approx(interval, abs=5e-4)


@pytest.mark.parametrize(("rows", "horizon"), [(120, 1), (520, 4), (1250, 21)])
def test_the_bootstrap_has_its_size(rows, horizon):
    random, split, missed = np.random.default_rng(3), [], []
    for _ in range(300):
        losses = simulate_equal_losses(random, rows, horizon, 3)
        means = bootstrap_means(losses, horizon)
        split.append(compute_confidence_set(losses, means).min() < 0.1)
        missed.append(compute_skill_interval(means, 0)[:, 1].prod() > 0)
    assert 0.06 < np.mean(split) < 0.17
    assert 0.025 < np.mean(missed) < 0.095


def test_identical_models_stay_in_the_confidence_set_together():
    losses = simulate_equal_losses(np.random.default_rng(0), 200, 1, 2)[:, [0, 0, 1]] + np.array([0, 0, 2])
    assert compute_confidence_set(losses, bootstrap_means(losses)).tolist() == [1, 1, 0]


@pytest.mark.parametrize("horizon", [1, 5, 21])
def test_daily_outcomes_overlap_by_their_horizon(horizon):
    table = make_forecasts(rows=100, horizon=horizon)
    assert count_overlap(table) == horizon
    assert select_nonoverlapping_rows(table).tolist() == list(range(0, 100, horizon))
    assert count_overlap(table[::horizon]) == 1


def test_averages_overlap_by_periods_and_not_by_the_days_before_a_period_ends():
    def make_monthly_table(origins, targets, horizon):
        return pd.DataFrame({"sampling": "monthly", "horizon": horizon, "origin": origins, "target": targets})

    origins = pd.date_range("2020-01-01", periods=24, freq="BME")
    ends = origins + pd.offsets.MonthEnd(0)
    assert [count_overlap(make_monthly_table(origins, ends + pd.offsets.MonthEnd(h), h)) for h in (1, 3)] == [
        1,
        3,
    ]
    days = pd.bdate_range("2021-02-01", "2021-04-29")
    inside = make_monthly_table(days, days + pd.offsets.MonthEnd(0), 1)
    assert (count_overlap(inside), len(select_nonoverlapping_rows(inside))) == (23, 3)
