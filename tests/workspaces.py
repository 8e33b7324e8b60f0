"""Small real workspaces, and commands and servers that run in them."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import chdir, contextmanager, nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import httpx
from filelock import FileLock
from ruamel.yaml import YAML
from simulated import simulate_oil_markets

from oilcast import api
from oilcast.environment import create_context
from oilcast.pipeline import stages
from oilcast.runtime.files import hash_path, hash_values
from oilcast.runtime.fingerprint import PACKAGE_DIRECTORY, hash_data_code
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store
from oilcast.workspace.paths import Workspace

REPOSITORY = Path(__file__).parents[1]
SERIES = simulate_oil_markets(1750, lead=0.4)  # to September 2016
END_DATE = "2015-11-20"


def _get_cached_path(name, create):
    """A file or directory that `create(path)` writes once, for all test processes and later runs."""
    path = REPOSITORY / ".pytest_cache" / name
    path.parent.mkdir(exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with tempfile.TemporaryDirectory(prefix="oilcast-template-") as directory:
                create(Path(directory, name))
                partial_path = shutil.move(Path(directory, name), f"{path}.{os.getpid()}")
            Path(partial_path).replace(path)
    return path


@cache
def get_template_workspace():
    """The result of `oilcast init`, keyed by the code and files that it depends on."""
    names = ("template", "workspace/init.py", "workspace/versioning.py", "api/_workspace.py")
    key = hash_values([hash_path(PACKAGE_DIRECTORY / name) for name in names], hash_data_code())
    return _get_cached_path(f"workspace-{key}", api.init)


def get_template_database():
    """An empty MLflow database, whose migrations take seconds."""

    def create_database(path):
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(f"sqlite:///{path}", path.parent.as_uri()).engine.dispose()

    return _get_cached_path(f"mlflow-{version('mlflow')}.db", create_database)


def init_workspace(directory, with_database=True):
    """The result of `oilcast init`, copied from a template, by default with an empty MLflow database."""
    shutil.copytree(get_template_workspace(), directory, dirs_exist_ok=True)
    if with_database:
        shutil.copyfile(get_template_database(), directory / "mlruns" / "mlflow.db")
        (directory / "mlflow.db").symlink_to("mlruns/mlflow.db")
    return directory


def make_workspace(directory, series=SERIES, until=END_DATE, with_database=True, **params):
    """Brent is the only market, and WTI leads it."""
    init_workspace(directory, with_database)
    (directory / "positions.csv").unlink(missing_ok=True)  # the example holds WTI, which is no market here
    write_data(directory, series, until)
    default_params = {
        "series": {"brent": {"role": "both"}, "wti": {"role": "driver"}, "ovx": {"transform": "log"}},
        "backtest": {"samplings": ["daily"]},
        "models": {"no_change": {}, "garch": {}},
    }
    set_params(directory, **default_params | params)
    return directory


def write_data(directory, series=SERIES, until=END_DATE):
    shutil.rmtree(directory / "data")
    (directory / "data").mkdir()
    for name, values in series.items():
        values[:until].to_csv(directory / "data" / f"{name}.csv", float_format="%.4f")


def set_params(directory, **sections):
    yaml = YAML(typ="safe")
    yaml.dump(yaml.load(directory / "params.yaml") | sections, directory / "params.yaml")


def set_models(directory, **models):
    set_params(directory, models={"no_change": {}, "garch": {}} | models)


def skip_verification():
    """A context in which new versions are not loaded in a fresh process, which takes half of a promotion."""
    return mock.patch(
        "oilcast.production.promotion.aliases.verify_models", lambda models: [None] * len(models)
    )


def run_stages(directory, verify=False):
    """Run the stages that lead to a forecast in this process, and return champions.json."""
    with chdir(directory), nullcontext() if verify else skip_verification():
        context = create_context()
        stages.run_stages(context, ["fingerprint", "prepare", "tune", "backtest"])
        stages.run_stages(context, ["promote", "forecast"])
    return json.loads((directory / "outputs" / "champions.json").read_text())


def open_registry(directory):
    return Registry(Store(Workspace.locate(directory)))


def run_command(directory, *command, status=0, **options):
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_server(directory, *command, **options):
    """Start the command with --port appended, and yield a client once /health responds."""
    import psutil

    port = find_free_port()
    arguments = [*command, "--port", str(port)]
    process = psutil.Popen(arguments, cwd=directory, stderr=subprocess.DEVNULL, **options)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            while True:
                assert process.poll() is None, "the server exited during start-up"
                try:
                    client.get("/health").raise_for_status()
                    break
                except httpx.HTTPError:
                    time.sleep(0.2)
            yield client
    finally:
        for member in [*process.children(recursive=True), process] if process.poll() is None else []:
            member.kill()
        process.wait()
