"""A workspace that the first release wrote from simulated prices opens whole with the present code."""

import datetime as dt
import io
import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workspaces import open_registry, run_command, skip_verification

from oilcast import api
from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.params import TEMPLATE_DIRECTORY, read_yaml

DAILY_NAME = "oilcast-brent-daily"
LEDGER_PATH = "ledger/brent-2014.csv"
NUMERIC_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]
DAILY_MODELS = ["garch", "ensemble", "xgboost", "forest", "student_lstm", "reversal"]


@pytest.fixture(scope="module")
def archive_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture
def released_root(archive_directory, tmp_path, monkeypatch):
    root = shutil.copytree(archive_directory / "workspace", tmp_path / "workspace", symlinks=True)
    monkeypatch.chdir(root)
    monkeypatch.syspath_prepend(root)  # ahead of other tests' workspaces, which also have a reversal.py
    yield root
    for module in ("forest", "reversal"):
        sys.modules.pop(module, None)


def assert_same_forecast(actual, expected, tolerance=1e-6):
    for column in ("sampling", "model", "horizon", "version"):
        assert actual[column].tolist() == expected[column].tolist()
    for column in ("origin", "target"):
        assert pd.to_datetime(actual[column]).tolist() == pd.to_datetime(expected[column]).tolist()
    np.testing.assert_allclose(actual[NUMERIC_COLUMNS], expected[NUMERIC_COLUMNS], rtol=tolerance)


def get_champion_models(root):
    return [version.model for version in open_registry(root).list_active_champions()]


def add_day(archive_directory, index):
    """Append one of the days that follow the stored data, and return its date."""
    new_day = pd.read_csv(archive_directory / "expected" / "later.csv", index_col="date").iloc[index]
    for name, value in new_day.items():
        with Path("data", f"{name}.csv").open("a") as file:
            file.write(f"{new_day.name},{value}\n")
    return new_day.name


def assert_ledger_extended(archive_directory, new_origins):
    """A migration may append columns to a line, but changes none of its text."""
    old_lines = (archive_directory / "workspace" / LEDGER_PATH).read_text().splitlines()
    new_lines = Path(LEDGER_PATH).read_text().splitlines()
    assert [new[: len(old)] for old, new in zip(old_lines, new_lines, strict=False)] == old_lines
    assert pd.read_csv(LEDGER_PATH)["origin"][len(old_lines) - 1 :].unique().tolist() == new_origins


def test_champions_give_the_stored_forecast(released_root, archive_directory):
    expected = pd.read_csv(archive_directory / "expected" / "forecast.csv")
    actual = api.forecast().merge(expected[["sampling", "horizon"]])
    assert_same_forecast(actual, expected)
    daily, monthly = open_registry(released_root).list_active_champions()
    assert (daily.is_override, monthly.is_override) == (True, False)


def test_runs_and_recipes_are_readable(released_root):
    registry = open_registry(released_root)
    versions = registry.list_versions(DAILY_NAME)
    assert [version.model for version in versions] == DAILY_MODELS
    assert [version.model_spec.id for version in versions] == [version.spec_id for version in versions]
    client = registry.store.client
    assert all(client.list_artifacts(version.run_id, "forecasts") for version in versions)
    assert (
        len(client.search_runs([registry.store.get_experiment_id("brent-sweeps")], "tags.kind = 'trial'"))
        == 3
    )


@pytest.mark.parametrize("model", DAILY_MODELS)
def test_every_version_gives_its_stored_forecast(released_root, archive_directory, model, capfd):
    number = DAILY_MODELS.index(model) + 1
    open_registry(released_root).store.client.set_registered_model_alias(DAILY_NAME, "champion", str(number))
    expected = pd.read_csv(archive_directory / "expected" / "versions.csv")
    expected = expected[(expected["sampling"] == "daily") & (expected["version"] == number)]
    actual = api.forecast(sampling="daily")
    # scikit-learn cannot load an earlier release's forest, and need not grow the same trees again.
    assert ("refit" in capfd.readouterr().err) == (model == "forest")
    assert_same_forecast(actual, expected, tolerance=5e-3 if model == "forest" else 1e-6)


def test_mlflow_runs_the_code_that_a_version_carries(released_root):
    # The last date of the data that the champion carries. The call also updates the store's paths.
    expected = api.forecast(sampling="daily", as_of=dt.date(2014, 11, 18))
    script = (
        f"import mlflow.pyfunc; model = mlflow.pyfunc.load_model('models:/{DAILY_NAME}@champion'); "
        "print(model.predict(model.input_example).to_csv())"
    )
    output = run_command(released_root, sys.executable, "-c", script).stdout
    assert_same_forecast(
        pd.read_csv(io.StringIO(output)).copy().assign(version=expected["version"]), expected
    )


def test_restore_explains_that_a_version_has_no_archive(released_root, tmp_path):
    with pytest.raises(OilcastError, match="registered without an archive"):
        api.restore(tmp_path / "restored")


def test_upgrade_and_update_keep_the_champions_and_the_ledger(released_root, archive_directory):
    old_pipeline, models = Path("dvc.yaml").read_bytes(), get_champion_models(released_root)
    assert "Upgraded the stages" in run_command(released_root, "oilcast", "upgrade").stdout
    assert read_yaml(Path("dvc.yaml"))["stages"] == read_yaml(TEMPLATE_DIRECTORY / "stages.yaml")["stages"]
    assert Path("dvc.yaml.bak").read_bytes() == old_pipeline
    assert_ledger_extended(archive_directory, [])
    assert api.upgrade() == ["The workspace is up to date."]

    origin = add_day(archive_directory, 0)
    with skip_verification():
        result = api.update(fetch=False)
    assert not result.checks["detail"].str.contains("the step failed").any()
    assert get_champion_models(released_root) == models
    assert_ledger_extended(archive_directory, [origin])


def test_old_and_upgraded_pipelines_run_promote_and_roll_back(released_root, archive_directory):
    old_pipeline, origins = Path("dvc.yaml").read_bytes(), [add_day(archive_directory, 0)]
    run_command(released_root, "dvc", "repro")
    assert Path("dvc.yaml").read_bytes() == old_pipeline
    champions = json.loads(Path("outputs/champions.json").read_text())
    assert set(champions) == {DAILY_NAME, "oilcast-brent-monthly"}
    assert set(pd.read_csv("outputs/forecast.csv")["origin"]) == set(origins)
    assert Path("outputs/report.html").exists()
    assert_ledger_extended(archive_directory, origins)

    daily_model = get_champion_models(released_root)[0]
    with skip_verification():
        api.promote(model="forest", force="A trial")
        assert get_champion_models(released_root) == ["forest", "forest"]
        assert set(api.forecast()["model"]) == {"forest"}
        api.rollback()
    assert get_champion_models(released_root) == [daily_model] * 2
    assert set(api.forecast()["model"]) == {daily_model}

    api.upgrade()
    origins.append(add_day(archive_directory, 1))
    run_command(released_root, "dvc", "repro")
    assert get_champion_models(released_root) == [daily_model] * 2
    assert_ledger_extended(archive_directory, origins)
    versions = open_registry(released_root).list_versions(DAILY_NAME)
    assert [version.model for version in versions[: len(DAILY_MODELS)]] == DAILY_MODELS
