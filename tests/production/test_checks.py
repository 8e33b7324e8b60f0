import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oilcast.evaluation.metrics import crps
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.params.production import MonitorParams
from oilcast.production.monitoring import checks

PARAMS = MonitorParams()


def make_forecasts(horizon=1, row_count=60, seed=0, scale=1.0, shift=0.0):
    """Forecasts of a standard Gaussian random walk. `scale=1, shift=0` is the true distribution."""
    prices = 100 + np.random.default_rng(seed).standard_normal(row_count + horizon).cumsum()
    dates = pd.bdate_range("2020-01-01", periods=len(prices))
    quantiles = prices[:row_count, None] + shift + scale * np.sqrt(horizon) * stats.norm.ppf(LEVELS)
    labels = {"sampling": "daily", "horizon": horizon, "origin": dates[:row_count], "target": dates[horizon:]}
    labels = pd.DataFrame(labels | {"actual": prices[horizon:]})
    return pd.concat([labels, pd.DataFrame(quantiles, columns=QUANTILE_COLUMNS)], axis=1)


def run_score_checks(forecasts, benchmark, params=PARAMS):
    scores = checks.score_outcomes(checks.select_independent_outcomes(forecasts, params.window))
    losses = pd.Series(crps(benchmark), benchmark.index)[scores.index]
    tasks = [("daily", horizon) for horizon in forecasts["horizon"].unique()]
    findings = checks.check_scores(scores.assign(garch=losses, no_change=losses), tasks, params)
    return {(finding.check, finding.horizon): finding.status for finding in findings}


def test_score_alarms_are_rare_for_the_true_distribution():
    samples = [make_forecasts(seed=seed) for seed in range(100)]
    assert sum("alarm" in run_score_checks(table, table).values() for table in samples) <= 2


@pytest.mark.parametrize("horizon", [1, 5, 21])
def test_miscalibration_and_lost_skill_raise_alarms_at_every_horizon(horizon):
    options = {"horizon": horizon, "row_count": 40 * horizon}
    truth, biased = make_forecasts(**options), make_forecasts(**options, shift=2 * horizon**0.5)
    assert run_score_checks(make_forecasts(**options, scale=0.3), truth)["calibration", horizon] == "alarm"
    assert run_score_checks(biased, truth)["skill", horizon] == "alarm"
    assert run_score_checks(truth, biased)["skill", horizon] == "ok"


def test_overlapping_outcomes_are_not_enough_data():
    table = pd.concat([make_forecasts(1), make_forecasts(21, scale=0.1)], ignore_index=True)
    assert run_score_checks(table, table) == {
        (check, horizon): status
        for check in ("calibration", "skill")
        for horizon, status in ((1, "ok"), (21, "not enough data"))
    }


def test_calibration_threshold_matches_the_exact_binomial_test():
    table = make_forecasts(scale=0.6)
    hit_counts = {0.8: table["actual"].between(table["q0.1"], table["q0.9"]).sum()}
    hit_counts[0.95] = table["actual"].between(table["q0.025"], table["q0.975"]).sum()
    pvalue = 4 * min(stats.binomtest(hits, 60, width, "less").pvalue for width, hits in hit_counts.items())
    for factor, expected in ((1.001, "alarm"), (0.999, "ok")):
        params = MonitorParams(significance=factor * pvalue)
        assert run_score_checks(table, table, params)["calibration", 1] == expected


@pytest.mark.parametrize(("deviation", "expected"), [(3.0, "ok"), (3.2, "alarm"), (-3.2, "alarm")])
def test_one_extreme_outcome_raises_an_alarm_for_a_week(deviation, expected):
    table = make_forecasts(horizon=4, row_count=1)
    table["actual"] = table["q0.5"] + 2 * deviation
    statuses = [
        checks.check_exceedance(table, table["target"][0] + pd.Timedelta(days=days)).status
        for days in (0, 6, 7)
    ]
    assert statuses == [expected, expected, "not enough data"]


@pytest.mark.parametrize(("deviation", "expected"), [(3.0, "ok"), (3.2, "alarm"), (-3.2, "alarm")])
def test_futures_outside_an_open_range_raise_an_alarm(deviation, expected):
    table = make_forecasts(horizon=4, row_count=1).assign(actual=np.nan)
    nowcast = pd.Series([table["q0.5"][0] + 2 * deviation], table["origin"] + pd.offsets.BDay(1))
    assert checks.check_futures(table, nowcast).status == expected
    assert checks.check_futures(table, nowcast.iloc[:0]).status == "not enough data"
