"""MLflow's UI as one lean process."""

import os
import subprocess
import sys
import sysconfig

from oilcast.errors import OilcastError
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store


def get_ui_url(store: Store, host: str, port: int) -> str:
    """A link to the first market's runs. Without `workflowType`, the UI opens on an empty tracing page."""
    if store.uri.startswith("http"):
        raise OilcastError("MLFLOW_TRACKING_URI names a server, which has its own UI. Open it in a browser.")
    path = "experiments"
    client = store.client  # creates or relocates the embedded store before the server opens it
    for champion in Registry(store).list_champions()[:1]:
        if experiment := client.get_experiment_by_name(f"{store.prefix}/{champion.market}"):
            path += f"/{experiment.experiment_id}/runs"
    address = f"[{host}]" if ":" in host else host
    return f"http://{address}:{port}/#/{path}?workflowType=machine_learning"


def run_ui(store: Store, host: str, port: int, replace_process: bool = False) -> None:
    """Print the link and run the server. With `replace_process`, signals reach the server directly."""
    print(f"Open {get_ui_url(store, host, port)}", flush=True)
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # a command line would show a password to every user
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
    }
    artifacts = ["--default-artifact-root", store.database.artifact_root.as_uri(), "--no-serve-artifacts"]
    address = ["--workers", "1", "--host", host, "--port", str(port)]
    command = [sys.executable, "-m", "mlflow", "server", *artifacts, *address]
    if replace_process:
        os.execve(sys.executable, command, environment)
    subprocess.run(command, env=environment, check=True)
