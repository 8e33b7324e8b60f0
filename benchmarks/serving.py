"""Request rates of `oilcast serve` and of `mlflow models serve`, with 16 concurrent clients.

    python -m benchmarks.serving WORKSPACE [--baseline-model DIR] [--baseline-python FILE]

The workspace needs a daily champion for wti, and no price after those that it was registered with. The
baseline is that champion, exported, unless the options name another exported model and its interpreter.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import pandas as pd
import psutil
import tenacity

CLIENT_COUNT, REPEAT_COUNT = 16, 3
HOST = "127.0.0.1"


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int

    def get_cpu_seconds(self) -> float:
        processes = [self.process, *self.process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in processes)


@contextmanager
def start_server(command: Sequence[str | Path], directory: Path) -> Iterator[Server]:
    """`command[0]` is an executable in the environment to use."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "OILCAST_TOKEN"}
    environment["PATH"] = f"{Path(command[0]).parent}{os.pathsep}{environment['PATH']}"
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "OMP_NUM_THREADS": "1"}
    if "mlflow" in command:
        environment.pop("PYTHONPATH", None)  # or it would shadow the code that the model carries
    arguments = [*command, "--host", HOST, "--port", str(port)]
    process = psutil.Popen(arguments, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    try:
        retry = tenacity.Retrying(wait=tenacity.wait_fixed(0.3), stop=tenacity.stop_after_delay(120))
        retry(lambda: httpx.get(f"http://{HOST}:{port}/ping", trust_env=False).raise_for_status())
        yield Server(process, port)
    finally:
        for child in (*process.children(recursive=True), process):
            child.kill()
        process.wait()


def encode_request(method: str, path: str, body: str = "") -> bytes:
    headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def create_price_requests(date: pd.Timestamp, price: float) -> Callable[[], bytes]:
    """The last known price and a new one. Every request differs, so no response can come from a cache."""
    generator = np.random.default_rng(0)
    dates = [str(day.date()) for day in (date, date + pd.offsets.BDay())]

    def build_request() -> bytes:
        values = [price, price * generator.uniform(0.98, 1.02)]
        rows = [{"date": day, "value": value} for day, value in zip(dates, values, strict=True)]
        return encode_request("POST", "/invocations", json.dumps({"dataframe_records": rows}))

    return build_request


async def send_requests(port: int, build_request: Callable[[], bytes], seconds: float) -> list[float]:
    """The latency of each request. Raw sockets, since an HTTP library uses more CPU than the server."""
    latencies, deadline = [], time.perf_counter() + seconds

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        while (start_time := time.perf_counter()) < deadline:
            writer.write(build_request())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"A request failed: {body[:500].decode()}")
            latencies.append(time.perf_counter() - start_time)
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(CLIENT_COUNT)))
    return latencies


def measure_rate(server: Server, build_request: Callable[[], bytes], seconds: float) -> dict[str, float]:
    asyncio.run(send_requests(server.port, build_request, 0.1))  # warm-up
    runs = []
    for _ in range(REPEAT_COUNT):
        start_time, start_cpu = time.perf_counter(), server.get_cpu_seconds()
        latencies = asyncio.run(send_requests(server.port, build_request, seconds))
        runs.append(
            {
                "requests_per_second": len(latencies) / (time.perf_counter() - start_time),
                "p99_ms": 1000 * np.quantile(latencies, 0.99),
                "cpu_ms": 1000 * (server.get_cpu_seconds() - start_cpu) / len(latencies),
            }
        )
    return {name: median(run[name] for run in runs) for name in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--baseline-model", type=Path)
    parser.add_argument("--baseline-python", type=Path, default=Path(sys.executable))
    parser.add_argument("--seconds", type=float, default=5, help="The duration of each of the three runs.")
    options = parser.parse_args()
    oilcast, rows = Path(sys.executable).with_name("oilcast"), {}

    with start_server(
        [oilcast, "serve", "--market", "wti", "--sampling", "daily"], options.workspace
    ) as server:
        response = httpx.get(f"http://{HOST}:{server.port}/forecasts/wti/daily", trust_env=False)
        latest = response.raise_for_status().json()["predictions"][0]
        build_request = create_price_requests(pd.Timestamp(latest["observed_date"]), latest["observed_price"])
        rows["oilcast serve, new prices"] = measure_rate(server, build_request, options.seconds)
        rows["oilcast serve, latest forecast"] = measure_rate(
            server, lambda: encode_request("GET", "/forecasts/wti/daily"), options.seconds
        )
    with tempfile.TemporaryDirectory() as directory:
        model = (options.baseline_model or Path(directory, "model")).absolute()
        if not options.baseline_model:
            export = [oilcast, "export", model, "--market", "wti", "--sampling", "daily"]
            subprocess.run(export, cwd=options.workspace, check=True)
        command = [options.baseline_python.absolute(), "-m", "mlflow", "models", "serve"]
        with start_server(
            [*command, "--model-uri", model, "--env-manager", "local"], Path(directory)
        ) as server:
            baseline = rows["mlflow models serve, new prices"] = measure_rate(
                server, build_request, options.seconds
            )
    table = pd.DataFrame(rows).T
    table["ratio"] = table["requests_per_second"] / baseline["requests_per_second"]
    print(f"{latest['model']}, {CLIENT_COUNT} clients, median of {REPEAT_COUNT} runs")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
