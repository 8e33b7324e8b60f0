from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.params.forecasting import GateParams
from oilcast.production.promotion.gate import INCUMBENT, select_challenger, select_lowest_crps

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
    assert (result.challenger, result.promoted, result.statistics.audit) == ("good", True, "passed")
    expected = multipletests([result.statistics.p_better, 0.5, 1], method="holm")[1][0]
    assert result.statistics.get_figures("daily")["p_better_holm"] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("incumbent_fractions", "fractions", "scale", "audit_failure", "expected_reason"),
    [
        ((0.5, 0.5), (0.5, 0.5), 1, None, "significantly better at no horizon"),
        ((0.5, 0.5), (0.2, 0.5), 1, None, "higher 1 day ahead"),
        ((0, 0), (1, 1), 0.7, None, "80% range held"),
        ((0, 1), (1, 0), 1, None, "higher 5 days ahead"),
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
    assert result.reason.endswith("higher 5 months ahead")
    assert result.statistics.get_figures("monthly")["crps_ratio"][1] == 1


def test_gain_at_a_later_horizon_is_enough():
    result = run_gate(build_table((0.5, 0)), other=build_table((0.5, 1)))
    assert result.promoted
    assert "lower 5 days ahead" in result.reason
    assert result.reason.endswith("It is worse at no horizon")
    # The CRPS of a calibrated normal forecast is proportional to its deviation: 1 against sqrt(2).
    expected = (1 + 1 / np.sqrt(2)) / 2
    assert result.statistics.get_figures("daily")["mean_crps_ratio"] == pytest.approx(expected, abs=0.02)


def add_rare_horizon(table, loss_ratio):
    """With two outcomes 12 months ahead: too few for a test."""
    rows = table.head(2).assign(sampling="monthly", horizon=12)
    rows[QUANTILE_COLUMNS] = 1.0 - loss_ratio
    return pd.concat([table, rows.assign(actual=1.0)], ignore_index=True)


@pytest.mark.parametrize(
    ("loss_ratio", "expected_promoted", "expected_reason"),
    [
        (1.13, False, "its error (CRPS) is 13.0% higher 12 months ahead"),
        (1.02, True, "At worst it is 2.0% higher, 12 months ahead"),
    ],
)
def test_loss_that_no_test_can_show_is_limited_and_stated(loss_ratio, expected_promoted, expected_reason):
    result = run_gate(
        add_rare_horizon(build_table(), 1), other=add_rare_horizon(build_table((1, 0)), loss_ratio)
    )
    assert result.promoted == expected_promoted
    assert expected_reason in result.reason


@pytest.mark.parametrize(
    ("curve_models", "fractions", "expected_promoted", "expected_reason"),
    [
        (["other"], (0.5, 0.5), True, "it follows the futures curve"),
        (["other"], (0.1, 0.5), False, "higher 1 day ahead"),
        (["other", INCUMBENT], (0.5, 0.5), False, "significantly better at no horizon"),
        ([INCUMBENT], (1, 0.5), False, "it ignores the futures curve"),
    ],
)
def test_curve_is_a_gain_and_its_absence_a_loss(curve_models, fractions, expected_promoted, expected_reason):
    candidates = {"other": build_table(fractions)}
    result = select_challenger(
        build_table((0.5, 0.5)), candidates, "daily", GateParams(), {}.get, curve_models
    )
    assert result.promoted == expected_promoted
    assert expected_reason in result.reason
    assert not (result.promoted and result.is_significant)


@pytest.mark.parametrize("seed", range(4))
def test_no_two_models_replace_each_other(seed):
    first, second = map(build_table, np.random.default_rng(seed).uniform(0, 1, (2, 2)))
    assert not (run_gate(first, other=second).promoted and run_gate(second, other=first).promoted)


def test_winner_has_no_loss_against_another_candidate_that_passes():
    candidates = {"lucky": add_rare_horizon(build_table((0.65, 0)), 0.98)}
    candidates["better"] = add_rare_horizon(build_table((0.75, 0)), 1.005)
    result = run_gate(add_rare_horizon(build_table(), 1), **candidates)
    assert (result.challenger, result.promoted) == ("better", True)


@pytest.mark.parametrize(("outcome_count", "expected"), [(29, True), (60, False)])
def test_significantly_worse_live_record_is_a_loss(outcome_count, expected):
    records = {"other": SimpleNamespace(outcome_count=outcome_count, crps_ratio=1.2, p_worse=0.001)}
    arguments = (build_table(), {"other": build_table((1, 1))}, "daily", GateParams(), {}.get)
    assert select_challenger(*arguments, live_records=records).promoted == expected


def test_only_common_dates_are_compared():
    candidate = build_table((1, 1)).query("origin < '2015-02-01'")
    result = run_gate(build_table(), other=candidate)
    assert (result.challenger, result.reason) == (
        None,
        "the gate needs 30 common daily outcomes, and there are 22",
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
