"""A model's path through a real registry: the gate, refits, manual promotion and rollback."""

import datetime as dt
import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
from simulated import simulate_curve
from workspaces import (
    SERIES,
    make_workspace,
    open_registry,
    run_command,
    run_stages,
    set_models,
    set_params,
    skip_verification,
    write_data,
)

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.production.promotion import promote as promotion
from oilcast.production.promotion.promote import refit_champions
from oilcast.runtime.files import hash_path
from oilcast.tracking.packaging import ARTIFACT_PATH

NAME = "oilcast-brent-daily"
NUMERIC_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]


@pytest.fixture(autouse=True)
def no_verification():
    with skip_verification():
        yield


@pytest.fixture(scope="module")
def promoted_workspace(tmp_path_factory):
    """Daily and monthly samplings, in which ensemble has beaten garch."""
    directory = make_workspace(
        tmp_path_factory.mktemp("promoted"),
        backtest={"samplings": ["daily", "monthly"], "start": "2014-01-01"},
        models={"no_change": {}, "garch": {}, "ensemble": {}},
    )
    run_stages(directory)
    return directory


@pytest.fixture
def promoted_root(promoted_workspace, tmp_path, monkeypatch):
    directory = shutil.copytree(promoted_workspace, tmp_path / "promoted", symlinks=True)
    monkeypatch.chdir(directory)
    return directory


def list_champions(root):
    return open_registry(root).list_active_champions()


def list_champion_models(root):
    return [version.model for version in list_champions(root)]


def test_first_gate_run_keeps_garch_and_records_the_rejected_challenger(workspace_root):
    model = open_registry(workspace_root).list_models()[NAME]
    assert (model.champion.model, model.champion.number, model.champion.decision) == ("garch", 1, "first")
    challenger = model.challenger
    assert (challenger.model, challenger.decision, challenger.figures["candidates"]) == (
        "no_change",
        "rejected",
        1,
    )


def test_first_current_curve_causes_a_gate_run_that_favors_its_models(workspace_root):
    def promote_with_curve(last_date):
        curve = simulate_curve(SERIES["brent"]["2014":last_date], rule="brent")
        curve.to_frame().to_csv(workspace_root / "data" / "brent_curve.csv", index=False)
        with mock.patch.object(promotion, "select_challenger", wraps=promotion.select_challenger) as gate:
            run_stages(workspace_root)
        return [call.args[5] for call in gate.call_args_list]

    set_models(workspace_root, futures={})
    assert promote_with_curve("2014-12-31") == [[]]  # a stopped curve
    assert promote_with_curve("2015-11-19") == [["futures"]]
    assert promote_with_curve("2015-11-20") == []


def test_gate_moves_all_samplings_and_the_previous_champion_becomes_challenger(promoted_root):
    registry = open_registry(promoted_root)
    for model in registry.list_models().values():
        assert (model.champion.model, model.champion.decision, model.challenger.model) == (
            "ensemble",
            "promoted",
            "garch",
        )
        description = registry.store.client.get_model_version(model.name, model.champion.number).description
        assert description.startswith("ensemble, promoted: beat garch")
    daily, monthly = list_champions(promoted_root)
    assert daily.spec_id == monthly.spec_id
    assert (daily.figures["audit"], daily.figures["candidates"]) == ("passed", 2)
    assert daily.figures["p_better_holm"] < 0.05
    assert list(monthly.figures["crps_ratio"]) == ["1", "3", "6", "12"]


def test_forecast_equals_the_backtest_on_a_new_day_and_on_past_dates(workspace_root):
    write_data(workspace_root, until="2015-11-30")
    backtest = api.backtest("brent", "garch", track=False)
    for as_of, origin in ((None, "2015-11-30"), (dt.date(2013, 6, 16), "2013-06-14")):
        table = api.forecast(as_of=as_of)
        assert table["actual"].isna().all()
        expected = backtest[backtest["origin"] == origin]
        np.testing.assert_allclose(table[NUMERIC_COLUMNS], expected[NUMERIC_COLUMNS], rtol=1e-10)
    with pytest.raises(OilcastError, match="too little history"):
        api.forecast(as_of=dt.date(2011, 6, 1))


def test_new_day_writes_nothing_to_mlflow_and_does_not_import_it(promoted_root):
    list_champions(promoted_root)  # relocates the copy
    store_hash = hash_path(promoted_root / "mlruns")
    write_data(promoted_root, until="2015-11-23")
    run_stages(promoted_root)
    script = (
        "import sys; from oilcast import api; from oilcast.environment import create_context; "
        "from oilcast.production.promotion.promote import refit_champions; "
        "api.promote(); api.forecast(); assert refit_champions(create_context()) == []; "
        "assert 'mlflow' not in sys.modules"
    )
    run_command(promoted_root, sys.executable, "-c", script)
    assert hash_path(promoted_root / "mlruns") == store_hash


def test_rollback_keeps_the_reasons_and_excludes_the_model_until_it_is_forced(promoted_root):
    assert api.rollback().count("garch (version 1) is champion") == 2
    registry = open_registry(promoted_root)
    model = registry.list_models()[NAME]
    assert (model.champion.reason, model.challenger) == ("the first incumbent", None)
    assert model.champion.rollback_reason == "restored in place of ensemble (version 2)"
    with pytest.raises(OilcastError, match="no champion before garch"):
        api.rollback()

    write_data(promoted_root, until="2016-01-15")
    set_params(promoted_root, seed=7)  # gives ensemble a new spec id
    run_stages(promoted_root)
    model = registry.list_models()[NAME]
    assert (model.champion.model, model.champion.fitted_until) == ("garch", dt.date(2015, 12, 31))
    assert model.challenger.model != "ensemble"

    api.promote(model="ensemble", force="The fault was in the feed")
    assert {(version.model, version.reason) for version in list_champions(promoted_root)} == {
        ("ensemble", "forced: The fault was in the feed")
    }


def test_sampling_option_moves_one_model_and_marks_it(promoted_root):
    api.promote(sampling="monthly", model="garch", force="A trial")
    api.promote()
    states = [(version.model, version.is_override) for version in list_champions(promoted_root)]
    assert states == [("ensemble", False), ("garch", True)]
    table = api.forecast()
    assert set(table.loc[table["override"], "model"]) == {"garch"}
    assert [event.split(maxsplit=1)[1] for event in list_champions(promoted_root)[1].events] == [
        "first: the first incumbent",
        "forced: A trial",
    ]
    api.rollback(sampling="monthly")
    monthly = list_champions(promoted_root)[1]
    assert (monthly.model, monthly.is_override, monthly.decision) == ("ensemble", False, "promoted")
    assert monthly.reason.startswith("beat garch")


def test_force_without_a_model_keeps_the_best_champion(promoted_root):
    champions = list_champions(promoted_root)
    assert api.promote(force="A trial") == ["brent: ensemble is already champion."]
    assert list_champions(promoted_root) == champions


def test_rollback_restores_previous_champions_in_order(workspace_root):
    for model in ("no_change", "garch", "no_change"):
        api.promote(model=model, force="A trial")
    assert [api.rollback().split()[1] for _ in range(3)] == ["garch", "no_change", "garch"]


def test_refit_needs_neither_outputs_nor_the_champions_parameters(promoted_root):
    previous = list_champions(promoted_root)[0]
    set_models(promoted_root)
    shutil.rmtree(promoted_root / "outputs")
    write_data(promoted_root, until="2016-01-15")
    assert refit_champions(create_context()) == ["brent: ensemble is refitted."]
    for version in list_champions(promoted_root):
        assert (version.model, version.decision, version.reason) == ("ensemble", "refit", previous.reason)
        assert (version.fitted_until, version.run_id) == (dt.date(2015, 12, 31), previous.run_id)
    assert refit_champions(create_context()) == []


def test_champion_that_left_the_parameters_is_backtested_for_the_gate(promoted_root):
    set_models(promoted_root, hist_mean={})
    run_stages(promoted_root)
    model = open_registry(promoted_root).list_models()[NAME]
    assert model.champion.model == "ensemble"
    assert "does not replace ensemble" in model.challenger.events[-1]


def test_gate_uses_the_present_data_if_the_outputs_are_older(workspace_root):
    registry = open_registry(workspace_root)
    outcome_count = registry.list_models()[NAME].challenger.figures["outcomes"]
    write_data(workspace_root, until="2015-11-24")
    set_params(workspace_root, gate={"significance": 0.01})
    api.promote()
    assert registry.list_models()[NAME].challenger.figures["outcomes"] == outcome_count + 2


def test_corrected_lag_removes_the_champion_that_depended_on_it(promoted_root):
    set_params(promoted_root, series={"brent": {"role": "both"}, "wti": {"lag": 3}})
    assert (
        "Removed champion ensemble: the lag, stale, calendar or changes of wti changed"
        in refit_champions(create_context())[0]
    )
    assert list_champion_models(promoted_root) == ["garch", "garch"]


@pytest.mark.parametrize(
    "change",
    [{"import_path": "oilcast.models.ensemble.Removed"}, {"settings": {"removed": 1}}, {"removed": 1}],
)
def test_champion_whose_class_or_setting_was_removed_is_replaced(promoted_root, change):
    client = open_registry(promoted_root).store.client
    for version in list_champions(promoted_root):
        model_spec = json.dumps(json.loads(version.tags["recipe_json"]) | change)
        for key, value in {"recipe_json": model_spec, "recipe": "obsolete", "fit": "obsolete"}.items():
            client.set_model_version_tag(version.name, version.number, key, value)
    assert "Removed champion ensemble" in api.promote(model="garch", force="A trial")[0]
    assert list_champion_models(promoted_root) == ["garch", "garch"]


def test_champion_that_was_promoted_on_a_misdated_driver_is_removed(promoted_root):
    write_data(promoted_root, SERIES | {"wti": SERIES["brent"].shift(-1).dropna().rename("wti")})
    assert "Removed champion ensemble: its driver wti looks misdated" in refit_champions(create_context())[0]
    assert list_champion_models(promoted_root) == ["garch", "garch"]


def test_refit_carries_the_present_unit(workspace_root):
    set_params(workspace_root, series={"brent": {"role": "both", "unit": "usd/t"}})
    write_data(workspace_root, until="2016-01-15")
    assert refit_champions(create_context()) == ["brent: garch is refitted."]
    registry = open_registry(workspace_root)
    (version,) = registry.list_champions()
    artifact = ModelArtifact.read(registry.get_model_directory(version) / ARTIFACT_PATH)
    assert [
        model_spec.series["brent"].unit for model_spec in (version.model_spec, artifact.predictor.model_spec)
    ] == ["usd/t"] * 2


def test_rollback_refits_a_champion_from_an_earlier_year(workspace_root):
    api.promote(model="no_change", force="A trial")
    write_data(workspace_root, until="2016-01-15")
    refit_champions(create_context())
    assert api.rollback().endswith("brent: garch is refitted.")
    (champion,) = list_champions(workspace_root)
    assert (champion.model, champion.fitted_until) == ("garch", dt.date(2015, 12, 31))
    assert champion.rollback_reason.startswith("restored in place of no_change")


def test_rollback_skips_a_champion_whose_backtest_is_invalid(promoted_root):
    api.promote(model="no_change", force="A trial")
    set_params(promoted_root, series={"brent": {"role": "both"}, "wti": {"lag": 3}})
    assert api.rollback().startswith("Skipped ensemble (version 2): the lag")
    assert list_champion_models(promoted_root) == ["garch", "garch"]
