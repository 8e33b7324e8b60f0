"""A team's servers, each a real process on loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import tenacity
from workspaces import find_free_port

from oilcast.tracking.store import MLFLOW_SETTINGS
from oilcast.tuning.cluster import LOOPBACK_ENVIRONMENT, create_private_home


@contextmanager
def start_process_group(command, stop_signal=signal.SIGKILL, **options):
    with subprocess.Popen([str(part) for part in command], process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop_signal)


@tenacity.retry(wait=tenacity.wait_fixed(0.2), stop=tenacity.stop_after_delay(180), reraise=True)
def retry_until_ready(function, *arguments, **options):
    return function(*arguments, **options)


@pytest.fixture(scope="session")
def environment():
    keys = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    aws = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1", **keys}
    ray = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_USAGE_STATS_ENABLED": "0", **LOOPBACK_ENVIRONMENT}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (aws | ray | MLFLOW_SETTINGS | {"DVC_NO_ANALYTICS": "1"}).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def postgres_uri():
    import psycopg2

    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debian_paths), None)):
        pytest.fail("The cluster tests require PostgreSQL's server: apt-get install postgresql")
    port, password = find_free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory, "password").write_text(password)
        options = {"cwd": directory, "user": "nobody" if os.geteuid() == 0 else None}  # it rejects root
        if options["user"]:
            shutil.chown(directory, "nobody")
        login = ["--username=mlflow", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([initdb, "data", "--no-sync", "--encoding=UTF8", *login], check=True, **options)
        server = [Path(initdb).resolve().with_name("postgres"), "-F", "-D", "data", "-k", directory]
        with start_process_group([*server, "-h", "127.0.0.1", "-p", port], signal.SIGINT, **options):
            location = f"mlflow:{password}@127.0.0.1:{port}/postgres"
            retry_until_ready(psycopg2.connect, f"postgresql://{location}").close()
            yield f"postgresql+psycopg2://{location}"


@pytest.fixture(scope="session")
def s3(environment):
    import boto3

    port = find_free_port()
    with start_process_group([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]):
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        for bucket in ("mlflow", "dvc"):
            retry_until_ready(client.create_bucket, Bucket=bucket)
        yield client


@pytest.fixture(scope="session")
def mlflow_process(postgres_uri, s3):
    """The URL of a server that may still be starting."""
    port = find_free_port()
    variables = {
        "MLFLOW_BACKEND_STORE_URI": postgres_uri,
        "MLFLOW_S3_ENDPOINT_URL": s3.meta.endpoint_url,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    with start_process_group(
        [*command, "--artifacts-destination", "s3://mlflow"], env=os.environ | variables
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def mlflow_url(mlflow_process, ray_cluster):
    """Ray and MLflow start concurrently."""
    import httpx

    retry_until_ready(httpx.get, f"{mlflow_process}/health", trust_env=False).raise_for_status()
    return mlflow_process


@pytest.fixture(scope="session")
def ray_cluster(environment):
    """Has `address`, `worker_id`, `raylet_pid` (the worker's), and the `directory` of the model's log."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as directory:
        variables = create_private_home(Path(directory)) | {
            "RAY_TMPDIR": directory,
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{find_free_port()}/",
            "RAY_enable_worker_prestart": "0",
            "RAY_worker_niceness": "0",
            "FIT_LOG_DIRECTORY": directory,
        }
        command = [sys.executable, "-P", Path(__file__).with_name("ray_nodes.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with start_process_group(command, env=os.environ | variables, cwd=directory, **pipes) as process:
            yield SimpleNamespace(**json.loads(process.stdout.readline()), directory=Path(directory))
            process.communicate(timeout=60)
