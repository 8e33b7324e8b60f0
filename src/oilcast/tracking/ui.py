"""MLflow's UI as one lean process."""

import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from oilcast.errors import OilcastError
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store

if TYPE_CHECKING:
    from fastapi import FastAPI

# The UI keeps its view in the browser's storage. Its default, the GenAI view, shows no runs.
SELECT_VIEW_SCRIPT = """<script>localStorage["mlflow.workflowType_v1"] = '"machine_learning"'</script>"""


def get_ui_url(store: Store, host: str, port: int) -> str:
    """A link to the first market's runs."""
    if store.uri.startswith("http"):
        raise OilcastError("MLFLOW_TRACKING_URI names a server, which has its own UI. Open it in a browser.")
    path = "experiments"
    client = store.client  # creates or relocates the embedded store before the server opens it
    if champions := Registry(store).list_champions():
        name = f"{store.prefix}/{champions[0].market}"
        if experiment := client.get_experiment_by_name(name):
            path += f"/{experiment.experiment_id}/runs"
    address = f"[{host}]" if ":" in host else host
    return f"http://{address}:{port}/#/{path}"


def run_ui(store: Store, host: str, port: int, replace_process: bool = False) -> None:
    """Print the link and run the server. With `replace_process`, signals reach the server directly."""
    print(f"Open {get_ui_url(store, host, port)}", flush=True)
    # As `mlflow server` sets them. The boot id makes MLflow refuse to run stored code in the server.
    environment = os.environ | {
        "_MLFLOW_SERVER_FILE_STORE": store.uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": store.uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": store.database.artifact_root.as_uri(),
        "_MLFLOW_SERVER_BOOT_ID": uuid.uuid4().hex,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--host", host, "--port", str(port), "--log-level", "warning", "--lifespan", "off"]
    command = [sys.executable, "-P", "-m", "uvicorn", "--factory", f"{__name__}:create_app", *options]
    if replace_process:
        os.execve(sys.executable, command, environment)
    subprocess.run(command, env=environment, check=True)


def create_app() -> FastAPI:
    """MLflow's application, with a page that opens in the view for model training."""
    from mlflow.server import app
    from mlflow.server.fastapi_app import create_fastapi_app

    page = Path(str(app.static_folder), "index.html").read_text("utf-8")
    app.view_functions["serve"] = lambda: page.replace("<head>", f"<head>{SELECT_VIEW_SCRIPT}", 1)
    return create_fastapi_app()
