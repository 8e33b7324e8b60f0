"""The only module that starts Ray or joins a cluster. Ray is imported on first use."""

import logging
import math
import os
import pickle
import secrets
import shlex
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from oilcast.errors import OilcastError
from oilcast.params import Params
from oilcast.params.tuning import ComputeParams
from oilcast.runtime.executors import Executor, Job, mark_as_worker, run_parallel, run_serially
from oilcast.runtime.failures import describe_error
from oilcast.runtime.fingerprint import PACKAGE_DIRECTORY

MAX_RETRIES = 3  # of a trial or job whose worker died
OBJECT_STORE_BYTES = 200 * 2**20
CONNECT_TIMEOUT_SECONDS = 5
LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
# Despite its name, this binds Ray to loopback on Linux too, and skips a route lookup to a public address.
LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Denies the machine's other users access to a local Ray. One per process, since Ray reads it once.
LOCAL_AUTH_TOKEN = secrets.token_hex(32)
DRIVER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working directory and build an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # otherwise SIGTERM prints a native stack trace
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # hides GPUs from tasks that request none
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even with verbose=0
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # the searcher limits the concurrency
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}
LOCAL_INSTANCE_ENVIRONMENT = {
    "RAY_AUTH_TOKEN": LOCAL_AUTH_TOKEN,
    # Tune's workers have their own runtime environment, so prestarted ones would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # with the default, 15, trials starve beside any other busy process
}


def create_private_home(directory: Path) -> dict[str, str]:
    """Return the environment for Ray's processes. Without this file in HOME, Ray probes cloud metadata."""
    (directory / "ray_bootstrap_config.yaml").write_text("{}")
    cache_home = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(directory), "PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache_home}


def redirect_ray_output() -> AbstractContextManager[Any]:
    """Ray reports worker failures on standard output, which is reserved for results."""
    return redirect_stdout(sys.stderr)


def enter_directory(directory: Path) -> None:
    """Give a worker the driver's working directory if its node has it, so that relative paths resolve."""
    with suppress(OSError):
        os.chdir(directory)


def get_cluster_address(compute: ComputeParams, override: str | None = None) -> str | None:
    address = override or os.environ.get("RAY_ADDRESS") or compute.address
    return None if address == "local" else address


class Cluster:
    """A local Ray instance, or the cluster at an address. It connects on first use, and closes on exit."""

    def __init__(
        self, compute: ComputeParams, code_paths: Iterable[Path] = (), address: str | None = None
    ) -> None:
        """`code_paths` are uploaded to the workers. `address` overrides RAY_ADDRESS and compute.address."""
        self.compute, self.code_paths = compute, sorted({path.resolve() for path in code_paths})
        self.address = get_cluster_address(compute, address)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def is_requested(self) -> bool:
        """Whether the user has given an address or resources, or has started Ray."""
        return bool(self.address or self.compute.gpus or self.compute.cpus != 1 or _is_ray_running())

    def count_workers(self, resources: Mapping[str, float]) -> int:
        """Return how many workers with these resources the running nodes hold."""
        return sum(
            min(math.floor(node.get(name, 0) / amount + 1e-9) for name, amount in resources.items() if amount)
            for node in self._list_node_resources()
        )

    def resolve_resources(self, concurrency: int | None = None, gpu: bool = False) -> dict[str, float]:
        """Return the resources of one of `concurrency` trials or jobs. Raises if no node can provide them."""
        cpus, gpus = self.compute.cpus, self.compute.gpus
        for name, amount in (("cpus", cpus), ("gpus", gpus or 0)):
            if amount > 1 and amount % 1:
                raise OilcastError(f"compute.{name}={amount:g} must be an integer or less than 1.")
        nodes = self._list_node_resources()
        if gpus is None:
            total = sum(node.get("GPU", 0) for node in nodes) if gpu else 0
            # Ray's resolution is 0.0001, and fractions that are rounded up would exceed one GPU.
            gpus = math.floor(1e4 / math.ceil((concurrency or total) / total)) / 1e4 if total else 0
        if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
            sizes = sorted({f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU" for node in nodes})
            raise OilcastError(
                f"Each trial or job requests {cpus:g} CPU and {gpus:g} GPU, but the nodes have "
                f"{'; '.join(sizes)}. Lower compute.cpus or compute.gpus, or add a node."
            )
        return {"CPU": cpus, "GPU": gpus}

    def run_jobs(self, jobs: Sequence[Job], gpu: bool = False) -> Iterator[Any]:
        """Yield the results in order. A job is retried if its worker dies, but not if it raises."""
        resources = self.resolve_resources(gpu=gpu)
        ray = self._connect_ray()
        # max_calls=0 reuses GPU workers between jobs, as is the default for CPU workers.
        task = ray.remote(
            num_cpus=resources["CPU"], num_gpus=resources["GPU"], max_retries=MAX_RETRIES, max_calls=0
        )(_run_serialized_job)
        pending = [task.remote(ray.cloudpickle.dumps(job), Path.cwd()) for job in jobs]
        try:
            while pending:
                with redirect_ray_output():
                    result = ray.get(pending.pop(0))
                yield result
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", error), OilcastError):
                raise cause from None
            raise OilcastError(
                f"A job failed on the cluster at {self.address}: {describe_error(cause)}"
            ) from None
        finally:
            for reference in pending if ray.is_initialized() else ():
                ray.cancel(reference)

    def _list_node_resources(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._connect_ray().nodes() if node["Alive"]]

    def _connect_ray(self) -> Any:
        if _is_ray_running():
            os.environ.update(DRIVER_ENVIRONMENT)
            return sys.modules["ray"]
        if self.address:
            _check_address(self.address)
        ray = _import_ray(self.address is None or self.address.rpartition(":")[0] in LOOPBACK_HOSTS)
        options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
        if paths := [*([PACKAGE_DIRECTORY] if self.address else []), *self.code_paths]:
            options["runtime_env"] = {"py_modules": list(map(str, paths)), "excludes": ["__pycache__"]}
        if self.address:
            self._join_cluster(ray, self.address, options)
        else:
            self._start_local_instance(ray, options)
        return ray

    def _start_local_instance(self, ray: Any, options: dict[str, Any]) -> None:
        directory = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # socket paths are limited to 107 bytes
        self._stack.callback(shutil.rmtree, directory, ignore_errors=True)
        self._stack.callback(ray.shutdown)
        options |= {"_temp_dir": str(directory), "object_store_memory": OBJECT_STORE_BYTES}
        if (python := shlex.quote(sys.executable)) != sys.executable:
            # Ray passes this path to a shell unquoted, and then waits indefinitely for its workers.
            options.setdefault("runtime_env", {})["py_executable"] = python
        with _override_environment(create_private_home(directory) | LOCAL_INSTANCE_ENVIRONMENT):
            try:
                ray.init(address="local", include_dashboard=False, **options)
            except Exception as error:  # Ray raises a bare Exception when its fixed start-up timeout expires
                raise OilcastError(
                    f"Ray did not start: {str(error).split('. ')[0].rstrip('.')}. "
                    "If the machine is overloaded, run the command again."
                ) from None

    def _join_cluster(self, ray: Any, address: str, options: dict[str, Any]) -> None:
        self._stack.callback(ray.shutdown)
        try:
            # Workers search the driver's working directory first, where a node may have outdated code.
            with tempfile.TemporaryDirectory() as empty_directory, chdir(empty_directory):
                ray.init(address=address, **options)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise OilcastError(
                f"Cannot join the Ray cluster at {address}: {str(error).split('. ')[0].rstrip('.')}. "
                "Run this on one of its nodes, with its token in RAY_AUTH_TOKEN and the same Python and Ray."
            ) from None


@contextmanager
def open_executor(params: Params, code_paths: Iterable[Path] = (), gpu: bool = False) -> Generator[Executor]:
    """Yield an executor on the Ray cluster if an address is configured, or else on the local cores."""
    if get_cluster_address(params.compute) is None:
        yield run_parallel
        return
    with Cluster(params.compute, code_paths) as cluster:
        yield _ClusterExecutor(cluster, gpu)


@dataclass
class _ClusterExecutor:
    cluster: Cluster
    gpu: bool

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Any]:
        return self.cluster.run_jobs(jobs, self.gpu)

    def __reduce__(self) -> tuple[Any, ...]:
        """A job may refer to its executor. On a worker, nested jobs run serially."""
        return partial, (run_serially,)


def _import_ray(is_loopback: bool) -> Any:
    network = LOOPBACK_ENVIRONMENT if is_loopback else dict.fromkeys(LOOPBACK_ENVIRONMENT, "1")
    os.environ.update(DRIVER_ENVIRONMENT | network)
    import ray
    from ray._private import ray_constants

    # Ray reads these variables only at its first import, which a notebook or an earlier call may have done.
    ray_constants.ENABLE_RAY_CLUSTER = not is_loopback
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    return ray


def _is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _run_serialized_job(job: bytes, directory: Path) -> Any:
    enter_directory(directory)
    mark_as_worker()
    # Serialized explicitly, because Ray would pass the job read-only arrays.
    return pickle.loads(job)()


def _check_address(address: str) -> None:
    """Fail at once on an invalid or unreachable address. Ray would retry for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise OilcastError(f"The Ray address '{address}' is invalid; expected the head's HOST:PORT, or auto.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise OilcastError(
            f"No Ray cluster responds at {address} ({error}). Check RAY_ADDRESS and compute.address."
        ) from None


@contextmanager
def _override_environment(values: Mapping[str, str]) -> Generator[None]:
    previous = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(previous)
