"""The embedded store after a move, a deletion or corruption."""

import shutil
import sys

import pytest
from workspaces import open_registry, run_command, run_stages, skip_verification

from oilcast import api
from oilcast.errors import OilcastError

NAME = "oilcast-brent-daily"


def test_workspace_moved_to_a_path_with_url_syntax_keeps_its_models(workspace_root, tmp_path, monkeypatch):
    expected_mean = api.forecast()["mean"][0]
    moved_root = workspace_root.rename(tmp_path / "crude%20oil #1?")
    monkeypatch.chdir(moved_root)
    assert api.forecast()["mean"][0] == expected_mean
    api.promote(model="no_change", force="A trial")
    api.rollback()
    monkeypatch.chdir(moved_root := moved_root.rename(tmp_path / "crude oil"))
    api.forecast()  # updates the paths for MLflow's own functions
    script = (
        f"import mlflow.pyfunc; model = mlflow.pyfunc.load_model('models:/{NAME}@champion'); "
        "print(model.predict(model.input_example)['mean'][0])"
    )
    assert float(run_command(moved_root, sys.executable, "-c", script).stdout) == pytest.approx(
        expected_mean, rel=1e-12
    )
    assert list(tmp_path.iterdir()) == [moved_root]


@pytest.mark.parametrize("kept_fraction", [0, 0.0001, 0.5])
def test_truncated_database_is_reported_with_the_fix(workspace_root, kept_fraction):
    file = workspace_root / "mlruns" / "mlflow.db"
    content = file.read_bytes()[: int(kept_fraction * file.stat().st_size)]
    file.write_bytes(content)
    for function in (api.forecast, api.promote, lambda: open_registry(workspace_root).store.client):
        with pytest.raises(OilcastError, match=r"mlflow\.db is corrupt.*backup.*dvc repro"):
            function()
    assert file.read_bytes() == content


def test_overwritten_database_is_reported_and_the_advice_restores_the_champion(workspace_root):
    expected_mean, file = api.forecast()["mean"][0], workspace_root / "mlruns" / "mlflow.db"
    file.write_bytes(b"not a database " * 1000)
    assert "mlflow.db is corrupt" in run_command(workspace_root, "oilcast", "forecast", status=1).stderr
    file.rename(file.with_suffix(".corrupt"))
    assert run_stages(workspace_root)[NAME]["model"] == "garch"
    assert api.forecast()["mean"][0] == expected_mean


def test_deleted_store_is_filled_again(workspace_root, tmp_path, monkeypatch):
    root = workspace_root.rename(tmp_path / "100%20new")
    monkeypatch.chdir(root)
    shutil.rmtree(root / "mlruns")
    with skip_verification():
        assert "garch is the first incumbent" in api.promote()[0]
    assert set(api.forecast()["version"]) == {1}
    assert list(tmp_path.iterdir()) == [root]


def test_database_reader_agrees_with_the_mlflow_client(workspace_root):
    registry = open_registry(workspace_root)
    client, model = registry.store.client, registry.list_models()[NAME]
    for alias in ("champion", "challenger"):
        number = client.get_model_version_by_alias(NAME, alias).version
        assert getattr(model, alias) == registry.get_version(NAME, number)
    stored_tags = {key: value for key, value in model.record.to_tags().items() if value}
    assert client.get_registered_model(NAME).tags == stored_tags
