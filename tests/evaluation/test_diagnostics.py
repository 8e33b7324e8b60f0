import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tsa.stattools import grangercausalitytests

from oilcast.evaluation.diagnostics import (
    compute_lag_criteria,
    compute_moments,
    run_adf_tests,
    run_granger_tests,
)


@pytest.fixture(scope="module")
def frame():
    """`lead` moves oil two steps later, and `volatility` its magnitude one step later."""
    shocks, lead, volatility, noise = np.random.default_rng(0).standard_normal((4, 1500))
    oil = 0.01 * (0.3 * np.roll(lead, 2) + shocks * np.exp(0.3 * np.roll(volatility, 1)))
    return pd.DataFrame({"oil": oil, "lead": lead, "volatility": 20 + volatility, "noise": noise})


def test_moments_match_scipy(frame):
    oil, result = frame["oil"], compute_moments(frame).iloc[0]
    expected = [stats.tstd(oil), stats.iqr(oil), stats.skew(oil, bias=False), stats.kurtosis(oil, bias=False)]
    assert result[["deviation", "iqr", "skewness", "kurtosis"]].tolist() == pytest.approx(expected)


def test_adf_distinguishes_a_random_walk_from_its_increments(frame):
    result = run_adf_tests(pd.DataFrame({"walk": frame["oil"].cumsum(), "steps": frame["oil"], "flat": 1.0}))
    assert result.set_index("series")["p"].lt(0.05).to_dict() == {"walk": False, "steps": True}


def test_granger_matches_statsmodels_both_ways_on_a_driver_that_starts_late(frame):
    late = frame[["oil", "noise"]].assign(noise=frame["noise"][700:])
    result = run_granger_tests(late, "oil").set_index(["of", "leader", "lag"]).sort_index()
    common = late.dropna()
    for quantity, target in (("return", common["oil"]), ("magnitude", common["oil"].abs())):
        for leader, pair in (("driver", [target, common["noise"]]), ("market", [common["noise"], target])):
            for lag, (tests, _) in grangercausalitytests(np.column_stack(pair), 5).items():
                assert result.loc[(quantity, leader, lag), ["f", "p"]].tolist() == pytest.approx(
                    tests["ssr_ftest"][:2]
                )


def test_granger_detects_only_the_simulated_leads(frame):
    result = run_granger_tests(frame.assign(copy=frame["oil"]), "oil")
    significant = result[result["p_robust_holm"] < 0.05].groupby(["driver", "of", "leader"])["lag"].min()
    assert significant.to_dict() == {
        ("volatility", "magnitude", "driver"): 1,
        ("lead", "return", "driver"): 2,
    }
    assert result.query("driver == 'copy' and of == 'return'")["p"].isna().all()


def test_the_robust_test_keeps_its_size_where_the_f_test_loses_it():
    random = np.random.default_rng(1)
    volatility = np.exp(np.repeat(random.standard_normal(40), 25) * 0.7)[:, None]
    result = run_granger_tests(pd.DataFrame(random.standard_normal((1000, 301)) * volatility), 0, 1)
    rejected = (result.query("of == 'return'")[["p", "p_robust"]] < 0.05).mean()
    assert rejected["p_robust"] < 0.07 < 0.15 < rejected["p"]


@pytest.mark.parametrize("columns", [["oil"], ["oil", "lead", "volatility"]])
def test_lag_criteria_match_least_squares_on_common_dates(frame, columns):
    values = frame[columns].to_numpy()
    design = np.column_stack([np.ones(1490), values[9:-1], values[8:-2]])
    residuals = values[10:] - design @ np.linalg.lstsq(design, values[10:])[0]
    log_determinant = np.linalg.slogdet(residuals.T @ residuals / 1490)[1]
    penalty = design.shape[1] * len(columns) / 1490
    expected = [log_determinant + 2 * penalty, log_determinant + np.log(1490) * penalty]
    assert compute_lag_criteria(frame[columns]).loc[2, ["aic", "bic"]].tolist() == pytest.approx(expected)


def test_lag_criteria_are_empty_for_short_or_collinear_series(frame):
    assert compute_lag_criteria(frame[:3]).empty
    assert compute_lag_criteria(frame.assign(copy=100 * frame["oil"])).empty
