"""The one function that reads the working directory and the clock."""

import datetime as dt
from pathlib import Path

from oilcast.context import Context, DataSource
from oilcast.params import load_params
from oilcast.workspace.paths import Workspace


def create_context(data: DataSource | None = None, directory: Path | None = None) -> Context:
    """`data` replaces the workspace's data/. The workspace is the one that contains `directory`, if any."""
    workspace = Workspace.locate(directory or Path.cwd())
    params = workspace.params if workspace else load_params()
    return Context(workspace, params, dt.datetime.now().astimezone(), data)
