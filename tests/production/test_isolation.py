"""Experiments, reruns of the past and other workspaces leave production unchanged."""

import shutil

import pytest
from simulated_books import simulate_snapshot
from workspaces import (
    SERIES,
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
from oilcast.production.isolation import explain_isolation, is_production_run, record_production_run
from oilcast.runtime.files import hash_path

NAME = "oilcast-brent-daily"


def run_git(root, *arguments):
    return run_command(
        root, "git", "-c", "user.name=A", "-c", "user.email=a@localhost", *arguments
    ).stdout.strip()


def get_production_state(root):
    return open_registry(root).list_models(), hash_path(root / "ledger")


@pytest.mark.parametrize("variable", ["DVC_EXP_NAME", "DVC_EXP_BASELINE_REV"])
def test_experiment_registers_nothing_even_without_a_champion(workspace_root, monkeypatch, variable):
    open_registry(workspace_root).store.client.delete_registered_model(NAME)
    monkeypatch.setenv(variable, "trial")
    assert api.promote() == ["This run changes no champion, because it is a DVC experiment."]
    with pytest.raises(OilcastError, match="experiment cannot move a champion"):
        api.promote(model="garch", force="A trial")
    assert not open_registry(workspace_root).store.client.search_registered_models()


def test_temporary_copy_and_other_data_are_not_production(workspace_root):
    copy = workspace_root / ".dvc" / "tmp" / "exps" / "copy"
    (copy / ".dvc").mkdir(parents=True)
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(workspace_root / name, copy)
    assert is_production_run(create_context())
    assert not is_production_run(create_context(directory=copy))
    assert not is_production_run(create_context(workspace_root / "data"))


@pytest.mark.parametrize("last_date", ["2015-11-19", "2014-06-30"])
def test_older_data_moves_no_alias_and_issues_nothing(workspace_root, last_date):
    expected = get_production_state(workspace_root)
    write_data(workspace_root, until=last_date)
    set_models(workspace_root, ensemble={})
    run_stages(workspace_root)
    assert get_production_state(workspace_root) == expected
    assert f"brent ends on {last_date}" in explain_isolation(create_context())


def test_older_curve_with_the_same_spot_prices_is_not_production(workspace_root):
    snapshot, curve_file = simulate_snapshot(), workspace_root / "data" / "wti_curve.csv"
    write_data(workspace_root, {name: snapshot[name] for name in ("wti", "brent")}, "2024-03-04")
    curve = snapshot.curves["wti"].to_frame()
    curve[curve["date"] <= "2024-03-08"].to_csv(curve_file, index=False)
    record_production_run(create_context())
    curve[curve["date"] <= "2024-03-07"].to_csv(curve_file, index=False)
    assert "wti_curve ends on 2024-03-07" in explain_isolation(create_context())


@pytest.mark.parametrize("checkout_options", [["--detach"], ["-b", "rerun"]])
def test_older_commit_with_the_same_data_moves_no_alias(workspace_root, checkout_options):
    set_params(workspace_root, series={"brent": {"role": "both", "stale": 3}})  # would remove the champion
    run_git(workspace_root, "commit", "-m", "Old parameters", "params.yaml")
    set_params(workspace_root, series={"brent": {"role": "both"}})
    record_production_run(create_context())
    run_git(workspace_root, "commit", "-m", "Present parameters", "params.yaml")
    expected = get_production_state(workspace_root)
    run_git(workspace_root, "checkout", *checkout_options, "HEAD~1")
    run_stages(workspace_root)
    assert get_production_state(workspace_root) == expected
    run_git(workspace_root, "checkout", "-")
    assert is_production_run(create_context())


def test_detached_tip_and_unmerged_branch_do_not_stop_production(workspace_root):
    run_git(workspace_root, "checkout", "--detach")
    assert is_production_run(create_context())
    run_git(workspace_root, "checkout", "-")
    run_git(workspace_root, "checkout", "-b", "feature")
    run_git(workspace_root, "commit", "--allow-empty", "-m", "Unmerged")
    run_git(workspace_root, "checkout", "-")
    assert is_production_run(create_context())


def test_copy_of_a_version_is_not_a_champion(workspace_root):
    client = open_registry(workspace_root).store.client
    copy = client.copy_model_version(f"models:/{NAME}@champion", "oilcast-staging")
    client.set_registered_model_alias(copy.name, "champion", copy.version)
    assert [version.name for version in open_registry(workspace_root).list_champions()] == [NAME]


def test_workspaces_that_share_a_store_cannot_replace_each_others_champions(
    workspace_root, tmp_path, monkeypatch
):
    open_registry(workspace_root).list_champions()  # relocates the copy
    other_root = shutil.copytree(workspace_root, tmp_path / "other", symlinks=True)
    run_git(other_root, "checkout", "--orphan", "unrelated")
    run_git(other_root, "commit", "-m", "Start another workspace")
    shutil.copy(workspace_root / "mlruns" / "mlflow.db", tmp_path / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    api.promote(model="no_change", force="A trial")

    monkeypatch.chdir(other_root)
    assert open_registry(other_root).list_champions() == []
    with pytest.raises(OilcastError, match=r"belongs to another workspace.*registry\.prefix"):
        api.promote(model="garch", force="A trial")
    set_params(other_root, registry={"prefix": "desk"})
    with skip_verification():
        api.promote()
    champions = [
        version for root in (workspace_root, other_root) for version in open_registry(root).list_champions()
    ]
    assert [(version.name, version.model) for version in champions] == [
        (NAME, "no_change"),
        ("desk-brent-daily", "garch"),
    ]


def test_newer_reference_series_does_not_make_a_rerun_of_the_past_production(workspace_root):
    rates = 2 + SERIES["ovx"] / 100
    rates[:"2015-11-20"].rename("value").to_csv(workspace_root / "data" / "usd_rate.csv")
    record_production_run(create_context())
    write_data(workspace_root, SERIES, until="2015-11-19")
    rates[:"2015-11-27"].rename("value").to_csv(workspace_root / "data" / "usd_rate.csv")
    assert not is_production_run(create_context())
