import shutil
from functools import partial

import pytest
from fastapi.testclient import TestClient
from workspaces import SERIES, make_workspace, run_stages, set_params

from oilcast.environment import create_context
from oilcast.serving.app import create_app
from oilcast.serving.settings import ServerSettings


@pytest.fixture(scope="session")
def served_workspace(tmp_path_factory):
    """WTI and Brent, each with a daily and a monthly garch champion. Tests must not change it."""
    directory = make_workspace(
        tmp_path_factory.mktemp("served"),
        SERIES | {"cushing": SERIES["ovx"].rename("cushing")},  # a series that only this workspace knows
        backtest={"samplings": ["daily", "monthly"], "start": "2014-01-01"},
    )
    series = {"wti": {"role": "market"}, "brent": {"role": "market"}, "ovx": {"transform": "log"}}
    set_params(directory, series=series | {"cushing": {}})
    run_stages(directory)
    return directory


@pytest.fixture
def workspace_copy(served_workspace, tmp_path, monkeypatch):
    """A writable copy, set as the working directory."""
    directory = shutil.copytree(served_workspace, tmp_path / "workspace", symlinks=True)
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture(scope="session")
def create_client(served_workspace):
    """An in-process client. Its application does not watch the workspace."""

    def create_test_client(**settings):
        app = create_app(partial(create_context, directory=served_workspace), ServerSettings(**settings))
        return TestClient(app, base_url="http://127.0.0.1:5001")

    return create_test_client


@pytest.fixture(scope="session")
def client(create_client):
    return create_client()
