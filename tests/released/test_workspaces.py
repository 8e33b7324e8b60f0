"""Workspaces that earlier releases wrote from simulated prices open whole with the present code."""

import datetime as dt
import io
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workspaces import open_registry, run_command, set_models, skip_verification

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.params import TEMPLATE_DIRECTORY, read_yaml
from oilcast.pipeline.stages import run_stages
from oilcast.tracking.runs.backtests import load_run_table

DAILY_NAME = "oilcast-brent-daily"
LEDGER_PATH = "ledger/brent-2014.csv"
NUMERIC_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]
DAILY_MODELS = {
    1: ["garch", "ensemble", "xgboost", "forest", "student_lstm", "reversal"],
    2: ["garch", "ensemble", "xgboost", "student_lstm"],
}
# Format 2 forecasts from a nowcast, whose standard error is estimated by the present code.
TOLERANCES = {1: 1e-6, 2: 5e-4}
TRIAL_COUNTS = {1: 3, 2: 2}


def select_formats(*numbers):
    return pytest.mark.parametrize("stored_format", numbers, scope="module")


@pytest.fixture(scope="module")
def archive_directory(tmp_path_factory, stored_format):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name(f"format-{stored_format}.tar.xz")) as archive:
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


def assert_same_forecast(actual, expected, tolerance):
    for column in ("sampling", "model", "horizon", "version"):
        assert actual[column].tolist() == expected[column].tolist()
    for column in ("origin", "target"):
        assert pd.to_datetime(actual[column]).tolist() == pd.to_datetime(expected[column]).tolist()
    np.testing.assert_allclose(actual[NUMERIC_COLUMNS], expected[NUMERIC_COLUMNS], rtol=tolerance)


def get_champion_models(root):
    return [version.model for version in open_registry(root).list_active_champions()]


def add_days(archive_directory, day_count):
    """Append the values of the first days that follow the stored data, and return the last date."""
    later = pd.read_csv(archive_directory / "expected" / "later.csv", index_col="date")[:day_count]
    for name, values in later.items():
        path = Path("data", f"{name}.csv")
        last_date = path.read_text().splitlines()[-1].partition(",")[0]
        values[values.index > last_date].to_csv(path, mode="a", header=False)
    return later.index[-1]


def assert_ledger_extended(archive_directory, new_origins):
    """A migration may append columns to a line, but changes none of its text."""
    old_lines = (archive_directory / "workspace" / LEDGER_PATH).read_text().splitlines()
    new_lines = Path(LEDGER_PATH).read_text().splitlines()
    assert [new[: len(old)] for old, new in zip(old_lines, new_lines, strict=False)] == old_lines
    assert pd.read_csv(LEDGER_PATH)["origin"][len(old_lines) - 1 :].unique().tolist() == new_origins


@select_formats(1, 2)
def test_champions_give_the_stored_forecast(released_root, archive_directory, stored_format):
    expected = pd.read_csv(archive_directory / "expected" / "forecast.csv")
    actual = api.forecast().merge(expected[["sampling", "horizon"]])
    # Format 2's curve ends in 2015, and the present code extrapolates its slope.
    is_extrapolated = (expected["target"] > "2015-12-31") & (stored_format == 2)
    assert_same_forecast(actual[~is_extrapolated], expected[~is_extrapolated], TOLERANCES[stored_format])
    assert_same_forecast(actual, expected, 0.02)
    daily, monthly = open_registry(released_root).list_active_champions()
    assert (daily.is_override, monthly.is_override) == (stored_format == 1, False)


@select_formats(1, 2)
def test_runs_and_model_specs_are_readable(released_root, stored_format):
    registry = open_registry(released_root)
    versions, client = registry.list_versions(DAILY_NAME), registry.store.client
    assert [version.model for version in versions] == DAILY_MODELS[stored_format]
    assert [version.model_spec.id for version in versions] == [version.spec_id for version in versions]
    assert all(len(load_run_table(registry.store, version.run_id)) for version in versions)
    trials = client.search_runs([registry.store.get_experiment_id("brent-sweeps")], "tags.kind = 'trial'")
    assert len(trials) == TRIAL_COUNTS[stored_format]


@select_formats(1, 2)
def test_every_version_gives_its_stored_forecast(released_root, archive_directory, stored_format, capfd):
    client = open_registry(released_root).store.client
    stored = pd.read_csv(archive_directory / "expected" / "versions.csv").query("sampling == 'daily'")
    for number, model in enumerate(DAILY_MODELS[stored_format], 1):
        client.set_registered_model_alias(DAILY_NAME, "champion", str(number))
        actual = api.forecast(sampling="daily")
        # scikit-learn cannot load an earlier release's forest, and need not grow the same trees again.
        assert ("refit" in capfd.readouterr().err) == (model == "forest")
        assert_same_forecast(
            actual,
            stored[stored["version"] == number],
            5e-3 if model == "forest" else TOLERANCES[stored_format],
        )


@select_formats(1, 2)
def test_mlflow_runs_the_code_that_a_version_carries(released_root):
    open_registry(released_root).list_champions()  # updates the store's paths
    script = (
        f"import mlflow.pyfunc; model = mlflow.pyfunc.load_model('models:/{DAILY_NAME}@champion'); "
        "print(model.predict(model.input_example).to_csv())"
    )
    actual = pd.read_csv(io.StringIO(run_command(released_root, sys.executable, "-c", script).stdout))
    expected = api.forecast(sampling="daily", as_of=dt.date.fromisoformat(actual["origin"][0]))
    columns = ["last", "mean", "q0.1", "q0.9"]
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=0.01)


@select_formats(2)
def test_mlflow_runs_a_stored_wrapper_on_the_installed_package(released_root):
    import mlflow.pyfunc

    registry = open_registry(released_root)
    directory = registry.get_model_directory(registry.list_champions()[0])
    model = mlflow.pyfunc.load_model(str(directory))
    assert model.predict(model.input_example)["horizon"].tolist() == [1, 5, 10, 21]


@select_formats(1)
def test_restore_explains_that_a_version_has_no_archive(released_root, tmp_path):
    with pytest.raises(OilcastError, match="registered without an archive"):
        api.restore(tmp_path / "restored")


@select_formats(2)
def test_curve_vintages_and_archived_inputs_are_readable(released_root, tmp_path):
    context = create_context()
    assert len(context.snapshot.curves["brent"].dates) == 488
    revised_date = "2014-11-05"
    assert context.snapshot["ovx"][revised_date] == 22.62
    vintages = context.snapshot.vintages["ovx"]
    assert vintages.loc[vintages["date"] == revised_date, "value"].tolist() == [22.62, 22.87]
    api.restore(tmp_path / "restored")
    assert len(api.forecast(data=tmp_path / "restored" / "data", model="garch", sampling="daily")) == 4


@select_formats(1)
def test_pipeline_of_the_first_release_asks_for_an_upgrade(released_root):
    with pytest.raises(OilcastError, match="Run `oilcast upgrade`"):
        run_stages(create_context(), ["fingerprint"])


@select_formats(1, 2)
def test_upgraded_workspace_updates_promotes_and_rolls_back(released_root, archive_directory, stored_format):
    models = get_champion_models(released_root)
    api.upgrade()
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    assert stages == read_yaml(TEMPLATE_DIRECTORY / "stages.yaml")["stages"]
    assert_ledger_extended(archive_directory, [])
    assert api.upgrade() == ["The workspace is up to date."]

    origin = add_days(archive_directory, {1: 1, 2: 3}[stored_format])
    with skip_verification():
        result = api.update(fetch=False)
        assert not result.checks["detail"].str.contains("the step failed").any()
        assert get_champion_models(released_root) == models
        assert_ledger_extended(archive_directory, [origin])

        set_models(released_root, ensemble={})  # no search and no network, which take a minute
        for stage in stages.values():
            run_stages(create_context(), stage["cmd"].split()[2:])
        assert set(pd.read_csv("outputs/forecast.csv")["origin"]) == {origin}
        champion = get_champion_models(released_root)[0]
        api.promote(model="no_change", force="A trial")
        assert set(api.forecast()["model"]) == {"no_change"}
        api.rollback()
    assert set(api.forecast()["model"]) == {champion}
    assert_ledger_extended(archive_directory, [origin])
    stored_models = DAILY_MODELS[stored_format]
    versions = open_registry(released_root).list_versions(DAILY_NAME)
    assert [version.model for version in versions[: len(stored_models)]] == stored_models
