"""The server with a book: one more trade, a small request beside a large one, and cancellation.

    python -m benchmarks.desk WORKSPACE

The workspace needs champions for wti and brent.
"""

import argparse
import json
import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import pandas as pd

from benchmarks.serving import HOST, Server, encode_request, start_server

LARGE_BOOK_SIZE, REPEAT_COUNT = 2000, 7
IDLE_CPU_SECONDS = 0.02  # in a tenth of a second

type Record = dict[str, str | float]


def create_positions(forecast: dict[str, float | str], count: int) -> list[Record]:
    """Twelve months of purchases, and `count` options with distinct strikes."""
    month, generator = pd.Period(forecast["origin"], "M"), np.random.default_rng(0)
    terms: Record = {"start": str(month + 1), "end": str(month + 12)}
    positions: list[Record] = [
        {"name": "fuel", "market": "brent", "instrument": "physical", "quantity": -1e5}
    ]
    positions += [
        {
            "name": f"option {index}",
            "market": ("wti", "brent")[index % 2],
            "instrument": "call",
            "quantity": 3e4 / count,
            "strike": float(forecast["last"]) * generator.uniform(0.8, 1.3),
        }
        for index in range(count)
    ]
    return [position | terms for position in positions]


def measure_request(server: Server, client: httpx.Client, path: str, positions: list[Record]) -> pd.Series:
    start_time, start_cpu = time.perf_counter(), server.get_cpu_seconds()
    client.post(path, json={"positions": positions}).raise_for_status()
    return pd.Series(
        {"seconds": time.perf_counter() - start_time, "cpu": server.get_cpu_seconds() - start_cpu}
    )


@contextmanager
def hold_request(server: Server, path: str, positions: list[Record]) -> Iterator[socket.socket]:
    """The request is past its parsing on entry, and is disconnected on exit."""
    start_cpu = server.get_cpu_seconds()
    with socket.create_connection((HOST, server.port)) as connection:
        connection.sendall(encode_request("POST", path, json.dumps({"positions": positions})))
        while server.get_cpu_seconds() < start_cpu + 1 and is_pending(connection):
            time.sleep(0.05)
        yield connection


def is_pending(connection: socket.socket) -> bool:
    return not select.select([connection], [], [], 0)[0]


def measure_remaining_cpu(server: Server) -> float:
    start_cpu = previous_cpu = server.get_cpu_seconds()
    while time.sleep(0.1) or (cpu := server.get_cpu_seconds()) - previous_cpu > IDLE_CPU_SECONDS:
        previous_cpu = cpu
    return previous_cpu - start_cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    with (
        start_server(
            [Path(sys.executable).with_name("oilcast"), "serve"], parser.parse_args().workspace
        ) as server,
        httpx.Client(base_url=f"http://{HOST}:{server.port}", trust_env=False, timeout=600) as client,
    ):
        forecast = client.get("/forecasts/wti/daily").raise_for_status().json()["predictions"][0]
        small, large = create_positions(forecast, 4), create_positions(forecast, LARGE_BOOK_SIZE)

        def measure_trade(index: int) -> pd.Series:
            return measure_request(
                server, client, "/budget", [*small, small[-1] | {"quantity": 1000 + index}]
            )

        rows = {"first budget": measure_request(server, client, "/budget", small)}
        rows["one more trade"] = pd.DataFrame(map(measure_trade, range(REPEAT_COUNT))).median()
        with hold_request(server, "/risk", large) as connection:
            seconds = [
                measure_trade(index)["seconds"] for index in range(REPEAT_COUNT) if is_pending(connection)
            ]
            rows["the same, beside a large request"] = pd.Series({"seconds": median(seconds or [np.nan])})
        measure_remaining_cpu(server)
        with hold_request(server, "/risk", large):
            pass
        rows["the large request, after a disconnection"] = pd.Series({"cpu": measure_remaining_cpu(server)})
        rows["the large request"] = measure_request(server, client, "/risk", large)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
