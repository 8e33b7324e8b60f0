"""Median wall time of the everyday commands and the Python API. Run it in a workspace after `dvc repro`."""

import statistics
import subprocess
import timeit
from collections.abc import Callable
from functools import partial

from oilcast import api

COMMANDS = (
    "oilcast --help",
    "oilcast forecast",
    "oilcast update --no-fetch",
    "dvc repro",
    "oilcast backtest --model ensemble --no-track",
    "oilcast audit --model ensemble",
    "oilcast compare",
    "oilcast monitor",
)
ALARM_EXIT_STATUS = 3


def run_command(command: str) -> None:
    result = subprocess.run(command.split(), capture_output=True, text=True)
    if result.returncode not in (0, ALARM_EXIT_STATUS):
        raise SystemExit(f"{command} exited with status {result.returncode}:\n{result.stderr}")


def main() -> None:
    actions: dict[str, Callable[[], object]] = {
        command: partial(run_command, command) for command in COMMANDS
    }
    for label, action in (actions | {"api.forecast()": api.forecast}).items():
        seconds = statistics.median(timeit.repeat(action, "import gc; gc.enable()", repeat=3, number=1))
        print(f"{seconds:6.2f}  {label}", flush=True)


if __name__ == "__main__":
    main()
