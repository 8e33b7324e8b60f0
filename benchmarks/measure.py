"""Time and memory, of whole commands and of calls inside a process."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from benchmarks.task import Task

ROOT = Path(__file__).parents[1]
OILCAST_PYTHON = Path(sys.executable)
PEER_PYTHON = ROOT / ".venv-peers" / "bin" / "python"

type Measurement = dict[str, float]


@dataclass
class Cost:
    """A process's wall time, and the peak proportional set size of it and its children."""

    seconds: float = 0.0
    megabytes: float = 0.0
    stop_event: threading.Event = field(default_factory=threading.Event)

    def monitor_process(self, pid: int) -> None:
        start_time = time.perf_counter()
        while True:
            cpu_time = time.thread_time()
            self.megabytes = max(self.megabytes, _measure_memory(pid) / 1e6)
            # Sampling competes with the command, so it is limited to 2% of one core.
            if self.stop_event.wait(max(0.05, 50 * (time.thread_time() - cpu_time))):
                break
        self.seconds = time.perf_counter() - start_time


def measure_command(arguments: Sequence[str], directory: Path) -> Cost:
    with _start_process(arguments, directory) as (process, cost):
        process.communicate()
    return cost


def measure_calls(
    python: Path, function: str, task: Task, runs: Sequence[dict[str, Any]]
) -> tuple[Cost, list[Measurement]]:
    """Call `function` with each of `runs` in a new process. The cost is that up to the first result."""
    request = {"function": function, "data_directory": str(task.data_directory), "runs": runs}
    request["years"] = [task.years.start, task.years.stop]
    with _start_process([str(python), "-m", "benchmarks.runner", json.dumps(request)], ROOT) as (
        process,
        cost,
    ):
        first_line = process.stdout.readline()
        cost.stop_event.set()
        lines = [first_line, *process.stdout]
    return cost, [json.loads(line) for line in lines]


@contextmanager
def _start_process(arguments: Sequence[str], directory: Path) -> Iterator[tuple[Any, Cost]]:
    # Neither side may join a cluster, or write to the user's MLflow server.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_"))
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise each process compiles its imports
    environment["PATH"] = f"{OILCAST_PYTHON.parent}{os.pathsep}{environment['PATH']}"
    with tempfile.TemporaryFile("w+") as log:
        options = {"cwd": directory, "env": environment, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(arguments, text=True, **options) as process:
            monitor = threading.Thread(target=(cost := Cost()).monitor_process, args=[process.pid])
            monitor.start()
            try:
                yield process, cost
            finally:
                cost.stop_event.set()
                monitor.join()
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(arguments[:3])} failed:\n{log.read()[-3000:]}")


def _measure_memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
