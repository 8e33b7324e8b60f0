import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.params.forecasting import GateParams
from oilcast.production.promotion.gate import select_challenger, select_lowest_crps

ROW_COUNT = 1500
SIGNAL, NOISE = np.random.default_rng(0).normal(size=(2, 2, ROW_COUNT))


def build_table(signal_fractions=(0.0, 0.0), scale=1.0, sampling="daily"):
    """Forecasts at horizons 1 and 5, each of which knows a fraction of the signal in its outcome."""
    dates, parts = pd.bdate_range("2015-01-01", periods=ROW_COUNT + 5), []
    for horizon, fraction, signal, noise in zip((1, 5), signal_fractions, SIGNAL, NOISE, strict=True):
        deviation = scale * np.sqrt(1 + (1 - fraction) ** 2)
        quantiles = (fraction * signal)[:, None] + deviation * stats.norm.ppf(LEVELS)
        labels = {
            "origin": dates[:ROW_COUNT],
            "target": dates[horizon:][:ROW_COUNT],
            "actual": signal + noise,
        }
        labels |= {"horizon": horizon, "market": "wti", "sampling": sampling}
        parts.append(
            pd.concat([pd.DataFrame(quantiles, columns=QUANTILE_COLUMNS), pd.DataFrame(labels)], axis=1)
        )
    return pd.concat(parts, ignore_index=True)


def run_gate(incumbent, audit_failures=None, **candidates):
    return select_challenger(incumbent, candidates, "daily", GateParams(), (audit_failures or {}).get)


def test_best_candidate_is_promoted_if_it_meets_every_condition():
    result = run_gate(
        build_table(), same=build_table(), good=build_table((0.9, 0)), poor=build_table((-1, 0))
    )
    assert (result.challenger, result.promoted, result.evidence.audit) == ("good", True, "passed")
    expected = multipletests([result.evidence.p_better, 0.5, 1], method="holm")[1][0]
    assert result.evidence.get_figures("daily")["p_better_holm"] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("incumbent_fractions", "fractions", "scale", "audit_failure", "expected_reason"),
    [
        ((0.5, 0.5), (0.5, 0.5), 1, None, "not significantly lower"),
        ((0.5, 0.5), (0.2, 0.5), 1, None, "not significantly lower"),
        ((0, 0), (1, 1), 0.7, None, "80% range held"),
        ((0, 1), (1, 0), 1, None, "worse at daily horizon 5"),
        ((0, 0), (1, 1), 1, "3 moved", "look-ahead audit: 3 moved"),
    ],
)
def test_each_failed_condition_rejects_the_candidate(
    incumbent_fractions, fractions, scale, audit_failure, expected_reason
):
    result = run_gate(
        build_table(incumbent_fractions), {"other": audit_failure}, other=build_table(fractions, scale)
    )
    assert (result.challenger, result.promoted) == ("other", False)
    assert expected_reason in result.reason


def test_candidate_that_is_worse_at_another_sampling_is_rejected():
    incumbent = pd.concat([build_table(), build_table((1, 1), sampling="monthly")])
    candidate = pd.concat([build_table((1, 1)), build_table((1, 0), sampling="monthly")])
    result = run_gate(incumbent, other=candidate)
    assert not result.promoted
    assert result.reason.startswith("it is worse at monthly horizon 5")
    assert result.evidence.get_figures("monthly")["crps_ratio"][1] == 1


@pytest.mark.parametrize(
    ("incumbent_fractions", "fractions", "scale", "audit_failure", "expected_failure"),
    [
        ((0.5, 0), (0.5, 1), 1, None, None),
        ((0.5, 0.5), (0.5, 0.5), 1, None, "is 1.000 (limit 1), which is too high"),
        ((0.5, 0), (0.5, 1), 0.7, None, "80% range held"),
        ((0.5, 0), (0.3, 1), 1, None, "worse at daily horizon 1"),
        ((0.5, 0), (0.5, 1), 1, "3 moved", "look-ahead audit"),
    ],
)
def test_curve_candidate_needs_a_lower_mean_crps_and_the_other_conditions(
    incumbent_fractions, fractions, scale, audit_failure, expected_failure
):
    incumbent, candidates = build_table(incumbent_fractions), {"curve": build_table(fractions, scale)}
    arguments = (incumbent, candidates, "daily", GateParams(), lambda name: audit_failure)
    assert not select_challenger(*arguments).promoted
    result = select_challenger(*arguments, ["curve"])
    assert result.promoted == (expected_failure is None)
    assert (expected_failure or "it uses the futures curve") in result.reason


@pytest.mark.parametrize(("curve_coverage", "expected"), [(0.49, True), (0.5, False)])
def test_tie_is_enough_if_the_backtest_mostly_precedes_the_curve(curve_coverage, expected):
    arguments = (build_table(), {"curve": build_table()}, "daily", GateParams(), {}.get)
    assert select_challenger(*arguments, ["curve"], curve_coverage).promoted == expected


def test_curve_candidate_is_tried_first():
    candidates = {"other": build_table((1, 0)), "curve": build_table((0, 1))}
    result = select_challenger(build_table(), candidates, "daily", GateParams(), {}.get, ["curve"])
    assert (result.challenger, result.promoted) == ("curve", True)
    # The CRPS of a calibrated normal forecast is proportional to its deviation: 1 against sqrt(2).
    expected = (1 + 1 / np.sqrt(2)) / 2
    assert result.evidence.get_figures("daily")["mean_crps_ratio"] == pytest.approx(expected, abs=0.02)


def test_only_common_dates_are_compared():
    candidate = build_table((1, 1)).query("origin < '2015-02-01'")
    result = run_gate(build_table(), other=candidate)
    assert (result.challenger, result.reason) == (
        None,
        "a contest needs 30 common daily outcomes, and there are 22",
    )


def test_disqualified_best_candidate_does_not_block_the_next():
    result = run_gate(
        build_table(), {"leaky": "3 moved"}, leaky=build_table((1, 1)), valid=build_table((0.7, 0.7))
    )
    assert (result.challenger, result.promoted) == ("valid", True)


def test_lowest_crps_is_selected_on_common_dates():
    worse = build_table((0.3, 0))
    small_errors = worse[worse["actual"].abs() < 0.5]
    better = build_table((0.5, 0), scale=0.3)
    assert select_lowest_crps({"worse": small_errors, "better": better}, "daily") == "better"
    assert select_lowest_crps({"first": worse, "second": worse}, "daily") == "first"
