"""The team set-up. The tests share one cluster, and the last one kills its worker node."""

import datetime as dt
import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from workspaces import make_workspace, run_command

from oilcast import api

pytestmark = pytest.mark.cluster

TRIAL_COUNT = 8


def read_fits(ray_cluster):
    return [json.loads(line) for line in (ray_cluster.directory / "fits.jsonl").read_text().splitlines()]


def read_saved_sweep(directory):
    return json.loads((directory / "outputs" / "tune" / "ewma.json").read_text())["brent"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, environment):
    directory = make_workspace(
        tmp_path_factory.mktemp("team"),
        with_database=False,
        backtest={"start": "2015-01-01", "samplings": ["daily"]},
        models={"no_change": {}, "garch": {}, "ewma": {"class": "ewma_model.Ewma", "trials": TRIAL_COUNT}},
        tune={"folds": 1, "parallel": 2, "sampler": "tpe"},
        compute={"gpus": 0},
    )
    shutil.copy(Path(__file__).with_name("ewma_model.py"), directory)
    return directory


@pytest.fixture(autouse=True)
def team_environment(monkeypatch, mlflow_url, ray_cluster, workspace):
    monkeypatch.setenv("RAY_ADDRESS", ray_cluster.address)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_url)
    monkeypatch.chdir(workspace)
    (ray_cluster.directory / "fits.jsonl").write_text("")


def test_infeasible_request_and_wrong_token_are_rejected(workspace, monkeypatch):
    with pytest.raises(api.OilcastError, match=r"Lower compute\.cpus"):
        api.tune(cpus=2)  # the cluster has two CPUs, but no single node has
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    assert "RAY_AUTH_TOKEN" in run_command(workspace, "oilcast", "tune", status=1).stderr


def test_trials_with_a_gpu_fraction_run_on_the_gpu_node(ray_cluster):
    api.tune(trials=2, sampler="random", parallel=1, gpus=0.5)
    assert [(fit["node_id"], fit["gpus"]) for fit in read_fits(ray_cluster)] == [
        (ray_cluster.worker_id, "0")
    ] * 2


def test_backtest_uses_both_nodes_and_equals_a_local_one(workspace, ray_cluster, monkeypatch):
    arguments = ("brent", "ewma", "daily", [1], dt.date(2012, 1, 1))
    distributed = api.backtest(*arguments, track=False)
    assert len({fit["node_id"] for fit in read_fits(ray_cluster)}) == 2
    shutil.rmtree(workspace / ".oilcast" / "cache")
    monkeypatch.delenv("RAY_ADDRESS")
    pd.testing.assert_frame_equal(distributed, api.backtest(*arguments, track=False), check_exact=True)


def test_sweep_survives_a_node_failure_and_its_best_trial_forecasts_in_a_clone(
    workspace, ray_cluster, s3, mlflow_url, tmp_path, monkeypatch
):
    from mlflow import MlflowClient

    (ray_cluster.directory / "block").write_text(ray_cluster.worker_id)
    with subprocess.Popen(["oilcast", "tune"], stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (blocked := [fit for fit in read_fits(ray_cluster) if fit["is_blocked"]]):
                assert process.poll() is None
                time.sleep(0.1)
            os.kill(ray_cluster.raylet_pid, signal.SIGKILL)
            log = process.communicate(timeout=300)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "will run again" in log, log

    fit_counts = Counter(fit["decay"] for fit in read_fits(ray_cluster))
    assert len(fit_counts) == TRIAL_COUNT
    assert {decay: count for decay, count in fit_counts.items() if count > 1} == {blocked[0]["decay"]: 2}
    source_files = {Path(file) for fit in read_fits(ray_cluster) for file in fit["source_files"]}
    assert all(file.is_relative_to(ray_cluster.directory) for file in source_files)  # all code was uploaded

    with (workspace / ".dvc" / "config").open("a") as config:
        config.write(f"['remote \"team\"']\nurl = s3://dvc\nendpointurl = {s3.meta.endpoint_url}\n")
    run_command(workspace, "dvc", "repro", "promote")
    sweep = read_saved_sweep(workspace)
    assert Counter(fit["decay"] for fit in read_fits(ray_cluster) if fit["steps"] == 1) == fit_counts
    assert sweep["best"]["decay"] > 0.6  # the default is too low

    client = MlflowClient(mlflow_url, mlflow_url)
    experiment_id = client.get_experiment_by_name("oilcast/brent-sweeps").experiment_id
    runs = client.search_runs([experiment_id], f"tags.sweep = '{sweep['key']}'")
    (parent,) = [run for run in runs if run.data.tags["kind"] == "sweep"]
    children = [run.data for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted((int(child.tags["trial"]), child.metrics["crps"]) for child in children) == [
        (trial["number"], trial["loss"]) for trial in sweep["trials"]
    ]
    assert len(children) == TRIAL_COUNT and {run.info.status for run in runs} == {"FINISHED"}

    monkeypatch.delenv("RAY_ADDRESS")
    api.promote(model="ewma", force="It has the best trial.")
    champion = client.get_model_version_by_alias("oilcast-brent-daily", "champion")
    assert client.get_run(champion.run_id).data.params["decay"] == str(sweep["best"]["decay"])
    assert any(item["Key"].endswith("MLmodel") for item in s3.list_objects_v2(Bucket="mlflow")["Contents"])

    expected = api.forecast()
    run_command(workspace, "dvc", "push", "--remote", "team", "data.dvc")
    run_command(workspace, "git", "add", "--all")
    run_command(
        workspace, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Tune"
    )
    run_command(tmp_path, "git", "clone", workspace, ".")
    run_command(tmp_path, "dvc", "pull", "--remote", "team", "data.dvc")
    monkeypatch.chdir(tmp_path)
    pd.testing.assert_frame_equal(api.forecast(), expected, check_exact=True)
    assert set(expected["model"]) == {"ewma"} and not (tmp_path / "mlruns" / "mlflow.db").exists()
