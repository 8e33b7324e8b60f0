import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner


@pytest.fixture
def make_random_walk():
    def make_series(rows=600, start="2021-01-04", step="B", volatility=0.02, level=70.0, seed=0):
        dates = pd.date_range(start, periods=rows, freq=step, name="date")
        returns = np.random.default_rng(seed).normal(0, volatility, rows)
        return pd.Series(level * np.exp(returns.cumsum()), dates, name="value").round(2)

    return make_series


@pytest.fixture
def workspace_directory(tmp_path, monkeypatch):
    """A new workspace with the starter data, set as the working directory."""
    from workspaces import init_workspace

    directory = tmp_path / "café oil"
    init_workspace(directory, with_database=False)
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def read_workspace_state(workspace_directory):
    """A function that reads the files that a failed command must leave unchanged."""

    def read_files():
        paths = [workspace_directory / "params.yaml", workspace_directory / "data.dvc"]
        paths += workspace_directory.glob("data/**/*")
        return {path.name: path.read_bytes() for path in paths if path.is_file()}

    return read_files


@pytest.fixture
def run_data_command():
    """A function that runs `oilcast data ...` and returns its output. An OilcastError propagates."""
    from oilcast.cli.data import app

    return lambda *arguments: (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    )
