"""What runs and versions record."""

import json
import shutil
import zipfile

import mlflow
import numpy as np
import pandas as pd
import pytest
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
from oilcast.backtesting.outputs import Outputs
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.models.levels import PERCENTILES
from oilcast.params import read_yaml
from oilcast.production.publishing import publish_runs
from oilcast.runtime.files import hash_path
from oilcast.tracking.runs.backtests import load_run_table
from oilcast.tracking.runs.inputs import archive_inputs
from oilcast.workspace.versioning import collect_lineage_tags, track_data


def get_runs(root):
    store = open_registry(root).store
    return {run.info.run_name: run for run in store.client.search_runs([store.get_experiment_id("brent")])}


def compute_mean_pinball_loss(table):
    rows = table[(table["horizon"] == 1) & table["actual"].notna()]
    errors = rows[["actual"]].to_numpy() - rows[[f"q{level:g}" for level in PERCENTILES]].to_numpy()
    return np.maximum(errors * PERCENTILES, errors * (PERCENTILES - 1)).mean()


def test_run_has_skill_metrics_a_description_and_no_error_tag(workspace_root):
    runs, store = get_runs(workspace_root), open_registry(workspace_root).store
    losses = {
        name: compute_mean_pinball_loss(load_run_table(store, run.info.run_id)) for name, run in runs.items()
    }
    run = runs["no_change"]
    assert run.data.metrics["daily/h1/crps"] == pytest.approx(2 * losses["no_change"], rel=1e-6)
    assert run.data.metrics["daily/h1/crps_skill_garch"] == pytest.approx(
        1 - losses["no_change"] / losses["garch"], rel=1e-4
    )
    by_year = store.client.get_metric_history(run.info.run_id, "daily/h1/crps_skill_garch_by_year")
    assert sorted(metric.step for metric in by_year) == [2012, 2013, 2014, 2015]
    assert "error" not in run.data.tags
    duration_seconds = Outputs(store.workspace).read_backtest_duration("no_change", "brent")
    assert run.info.end_time - run.info.start_time == round(1000 * duration_seconds)
    assert "backtest of no_change on brent" in run.data.tags["mlflow.note.content"]


def test_run_records_its_data_as_a_dataset(workspace_root):
    run = open_registry(workspace_root).store.client.get_run(get_runs(workspace_root)["garch"].info.run_id)
    (dataset,) = (entry.dataset for entry in run.inputs.dataset_inputs)
    profile, prices = json.loads(dataset.profile), pd.read_csv(workspace_root / "data" / "brent.csv")
    assert (dataset.name, profile["num_rows"], profile["last_date"]) == ("brent", len(prices), "2015-11-20")
    mlflow.set_tracking_uri(open_registry(workspace_root).store.uri)
    try:
        assert zipfile.is_zipfile(mlflow.data.get_source(dataset).load())
    finally:
        mlflow.set_tracking_uri(None)


def test_version_has_a_model_card_that_survives_later_decisions(workspace_root):
    with skip_verification():
        api.promote(model="no_change", force="A trial")
    api.rollback()
    registry, metrics = open_registry(workspace_root), get_runs(workspace_root)["garch"].data.metrics
    (version,) = registry.list_champions()
    card = (registry.get_model_directory(version) / "MODEL_CARD.md").read_text()
    assert f"| brent | target | 2010-01-01 | 2014-12-31 | {len(SERIES['brent'][:'2014'])} |" in card
    assert f"| 21 | {metrics['daily/h21/crps']:.4g} | +0.0% |" in card
    assert f"the 80% range held {metrics['daily/h1/coverage_80']:.1%}" in card
    description = registry.store.client.get_model_version(version.name, str(version.number)).description
    assert description.startswith("garch, first") and description.endswith(card.partition("\n\n")[2])


def test_failed_model_is_a_failed_run_and_stops_no_other(workspace_root):
    source = "from oilcast.models.naive import NoChange\n\nclass Broken(NoChange):\n"
    (workspace_root / "broken.py").write_text(source + "    def fit(self, history, steps):\n        1 / 0\n")
    set_models(workspace_root, broken={"class": "broken.Broken"})
    assert run_stages(workspace_root)["oilcast-brent-daily"]["model"] == "garch"
    run = get_runs(workspace_root)["broken"]
    assert (run.info.status, run.data.metrics) == ("FAILED", {})
    assert "ZeroDivisionError" in run.data.tags["error"]


def test_model_whose_search_had_no_trials_is_not_tagged_as_tuned(workspace_root):
    set_models(workspace_root, garch={"trials": 5})
    context = create_context()
    sweep = {"model": "garch", "market": "brent", "trials": [], "best": {}, "reason": "too little history"}
    Outputs(context.workspace).get_sweep_file("garch").write_text(json.dumps({"brent": sweep}))
    store = open_registry(workspace_root).store
    store.client.delete_run(get_runs(workspace_root)["garch"].info.run_id)
    publish_runs(context)
    assert get_runs(workspace_root)["garch"].data.tags["tuned"] == "false"


def test_version_restores_its_inputs_after_new_data_and_dvc_gc(workspace_root, tmp_path):
    registry = open_registry(workspace_root)
    (version,) = registry.list_champions()
    models = read_yaml(workspace_root / "params.yaml")["models"]
    write_data(workspace_root, until="2015-11-30")
    run_stages(workspace_root)
    shutil.rmtree(workspace_root / ".dvc" / "cache")
    api.restore(tmp_path / "restored")
    assert (
        hash_path(tmp_path / "restored" / "data")
        == version.tags["data_hash"]
        != hash_path(workspace_root / "data")
    )
    assert read_yaml(tmp_path / "restored" / "params.yaml")["models"] == models
    assert registry.store.client.get_run(version.run_id).data.tags["data_hash"] == version.tags["data_hash"]
    with pytest.raises(OilcastError, match="not an empty directory"):
        api.restore(tmp_path / "restored")
    with pytest.raises(OilcastError, match="no version 9"):
        api.restore(tmp_path / "other", version=9)


def test_archive_omits_parameters_that_can_hold_credentials(workspace_root, tmp_path):
    set_params(workspace_root, seed=1, monitor={"webhook": "http://127.0.0.1/s3cr3t"})
    store = open_registry(workspace_root).store
    path = store.client.download_artifacts(archive_inputs(store), "inputs.zip", str(tmp_path))
    with zipfile.ZipFile(path) as archive:
        params = archive.read("params.yaml").decode()
    assert "seed: 1" in params
    assert "s3cr3t" not in params


def test_lineage_says_whether_the_commit_and_data_dvc_describe_the_inputs(workspace_root):
    workspace = create_context().workspace
    tags = collect_lineage_tags(workspace)
    assert (tags["mlflow.source.git.dirty"], "data_dvc" in tags) == ("true", False)
    track_data(workspace_root)
    run_command(workspace_root, "git", "add", "-A")
    run_command(
        workspace_root, "git", "-c", "user.name=A", "-c", "user.email=a@localhost", "commit", "-m", "Data"
    )
    tags = collect_lineage_tags(workspace)
    assert (
        tags["mlflow.source.git.commit"]
        == run_command(workspace_root, "git", "rev-parse", "HEAD").stdout.strip()
    )
    assert tags["mlflow.source.git.dirty"] == "false"
    assert tags["data_dvc"] == read_yaml(workspace_root / "data.dvc")["outs"][0]["md5"]
