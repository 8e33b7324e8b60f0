"""The example models of docs/networks.md, from a sweep to a served forecast."""

import shutil
from contextlib import chdir, nullcontext

import numpy as np
import pytest
import tenacity
from workspaces import REPOSITORY, make_workspace, open_registry, run_stages, skip_verification, start_server

from oilcast import api

CLASSES = {
    "gaussian_gru": "my_networks.GaussianGru",
    "mlp": "my_networks.Mlp",
    "imputed_ridge": "imputed_ridge.ImputedRidge",
}
EPOCH_COUNTS = {"gaussian_gru": 2, "mlp": 2}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    models = {name: {"class": path, "trials": 2} for name, path in CLASSES.items()}
    for name, epoch_count in EPOCH_COUNTS.items():
        models[name]["settings"] = {"epochs": epoch_count}
    directory = make_workspace(
        tmp_path_factory.mktemp("user-models"),
        backtest={"start": "2015-01-01", "samplings": ["daily"]},
        models={"no_change": {}, "garch": {}, **models},
        tune={"folds": 1, "parallel": 1, "sampler": "random"},
    )
    for file_name in ("my_networks.py", "imputed_ridge.py"):
        shutil.copy(REPOSITORY / "docs" / "examples" / file_name, directory)
    run_stages(directory)
    with chdir(directory):
        yield directory


@pytest.fixture(scope="module")
def server(workspace):
    with start_server(workspace, "oilcast", "serve") as client:
        yield client


@tenacity.retry(wait=tenacity.wait_fixed(0.2), stop=tenacity.stop_after_delay(180), reraise=True)
def fetch_predictions(server, model):
    """Retries until the server has loaded the new champion."""
    rows = server.get("/forecasts/brent/daily").raise_for_status().json()["predictions"]
    assert {row["model"] for row in rows} == {model}
    return rows


@pytest.mark.parametrize("model", CLASSES)
def test_user_model_is_tuned_tracked_registered_without_pickle_and_served(model, workspace, server):
    (sweep,) = api.tune(model)  # from the pipeline's cache
    assert [trial["status"] for trial in sweep.trials] == ["finished", "finished"]
    with nullcontext() if model == "gaussian_gru" else skip_verification():
        api.promote(model=model, force="To serve the example.")

    registry = open_registry(workspace)
    (champion,) = registry.list_active_champions()
    assert champion.model == model and sweep.best.items() <= champion.model_spec.settings.items()
    assert champion.tuned_until.year == sweep.folds[-1]
    client, experiment_id = registry.store.client, registry.store.get_experiment_id("brent-sweeps")
    (run,) = client.search_runs([experiment_id], f"tags.model = '{model}' and tags.trial = '1'")
    curve = [point.value for point in client.get_metric_history(run.info.run_id, "loss/validation")]
    assert curve == sweep.trials[1]["curves"].get("validation", [])
    assert len(curve) == EPOCH_COUNTS.get(model, 0)
    suffixes = {file.suffix for file in (workspace / "mlruns").rglob("*")}
    assert ".npz" in suffixes and not suffixes & {".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt"}

    expected = api.forecast("brent", "daily")
    rows = fetch_predictions(server, model)
    np.testing.assert_allclose([row["q0.05"] for row in rows], expected["q0.05"], rtol=1e-9)


def test_only_models_with_trials_are_tagged_as_tuned(workspace):
    store = open_registry(workspace).store
    runs = store.client.search_runs([store.get_experiment_id("brent")], "tags.kind = 'backtest'")
    tags = {run.data.tags["model"]: run.data.tags["tuned"] for run in runs}
    assert tags == {"no_change": "false", "garch": "false"} | dict.fromkeys(CLASSES, "true")
    versions = store.client.search_model_versions()
    assert {version.tags["tuned_until"] for version in versions if version.tags["model"] == "garch"} == {""}
