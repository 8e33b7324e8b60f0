"""When the forecast stage reruns, and when it may write the ledger."""

import datetime as dt
import shutil
from dataclasses import replace
from pathlib import PurePosixPath

import pandas as pd
import pytest
from workspaces import SERIES, make_workspace, run_command, run_stages, write_data

from oilcast.environment import create_context
from oilcast.params import read_yaml
from oilcast.pipeline import stages
from oilcast.runtime.files import hash_path


def read_forecast_origin(directory):
    return pd.read_csv(directory / "outputs" / "forecast.csv")["origin"].max()


def test_forecast_dependencies_change_at_the_local_month_end(tmp_path):
    context = create_context(directory=make_workspace(tmp_path, with_database=False))
    dependencies = read_yaml(tmp_path / "dvc.yaml")["stages"]["forecast"]["deps"]
    paths = [tmp_path / name for name in dependencies if PurePosixPath(name).is_relative_to("outputs/code")]
    hashes = []
    # The first two times are in different months in UTC, and the last two in the same month.
    for local_time in ("2026-03-31T09:00-05:00", "2026-03-31T23:00-05:00", "2026-04-01T01:00-05:00"):
        stages.run_stages(replace(context, now=dt.datetime.fromisoformat(local_time)), ["fingerprint"])
        hashes.append([hash_path(path) for path in paths])
    assert hashes[0] == hashes[1] != hashes[2]


def test_ledger_has_version_calibration_unit_and_risk(trained_workspace):
    entry = pd.read_csv(trained_workspace / "ledger" / "brent-2015.csv").iloc[0]
    expected = {"version": 1, "unit": "usd/bbl", "origin": "2015-11-20", "observed_date": "2015-11-20"}
    assert entry[list(expected)].to_dict() == expected
    assert entry["calibrated"] in (True, False)
    assert entry["observed_price"] == pytest.approx(SERIES["brent"]["2015-11-20"], abs=1e-4)
    assert entry["var_long"] == pytest.approx(entry["last"] - entry["q0.01"])
    assert entry["es_short"] > entry["var_short"] > 0


def test_experiment_writes_no_ledger_line(workspace_root, monkeypatch):
    ledger_hash = hash_path(workspace_root / "ledger")
    write_data(workspace_root, until="2015-11-23")
    monkeypatch.setenv("DVC_EXP_NAME", "trial")
    stages.run_stages(create_context(), ["forecast"])
    assert read_forecast_origin(workspace_root) == "2015-11-23"
    assert hash_path(workspace_root / "ledger") == ledger_hash


def test_experiment_without_a_champion_forecasts_with_garch(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_EXP_NAME", "trial")
    assert run_stages(make_workspace(tmp_path, backtest={"start": "2015-01-01"})) == {}
    assert set(pd.read_csv(tmp_path / "outputs" / "forecast.csv")["model"]) == {"garch"}
    assert not (tmp_path / "ledger").exists()


def test_rerun_of_earlier_data_writes_no_ledger_line(workspace_root):
    ledger_hash = hash_path(workspace_root / "ledger")
    write_data(workspace_root, until="2015-06-01")
    stages.run_stages(create_context(), ["forecast"])
    assert read_forecast_origin(workspace_root) == "2015-06-01"
    assert hash_path(workspace_root / "ledger") == ledger_hash


def test_rerun_of_an_earlier_commit_writes_no_ledger_line(workspace_root):
    identity = ["-c", "user.name=A", "-c", "user.email=a@localhost"]
    for message in ("Earlier", "Later"):
        run_command(workspace_root, "git", *identity, "commit", "--all", "--allow-empty", "-m", message)
    run_command(workspace_root, "git", "checkout", "HEAD~1")
    shutil.rmtree(workspace_root / "ledger")
    stages.run_stages(create_context(), ["forecast"])
    assert not (workspace_root / "ledger").exists()
