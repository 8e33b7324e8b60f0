"""Runs the application under uvicorn."""

import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn
from uvicorn.supervisors import Multiprocess

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.runtime.console import print_note
from oilcast.serving.access import validate_token
from oilcast.serving.app import create_app
from oilcast.serving.metrics import MULTIPROCESS_VARIABLE
from oilcast.serving.settings import ServerSettings

KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep idle connections, so they close them first
WORKER_TIMEOUT_SECONDS = 60  # a worker that imports PyTorch on a busy machine must not count as hung


def run_server(
    create_context: Callable[[], Context], settings: ServerSettings, host: str, port: int, worker_count: int
) -> None:
    """Serve until interrupted. With several workers, `create_context` must be picklable."""
    validate_token(settings.token, host)
    with _bind_socket(host, port) as listener, suppress(KeyboardInterrupt):
        # Created here with any number of workers, so that a bad workspace is one error and no restart loop.
        app = create_app(create_context, settings)
        configure = partial(
            uvicorn.Config,
            ws="none",
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_worker_healthcheck=WORKER_TIMEOUT_SECONDS,
        )
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print_note(f"Serving the desk and the champions at {url}; {url}/openapi.json describes the routes.")
        if worker_count == 1:
            uvicorn.Server(configure(app)).run([listener])
            return
        del app
        with tempfile.TemporaryDirectory(prefix="oilcast-metrics-") as metrics_directory:
            os.environ[MULTIPROCESS_VARIABLE] = metrics_directory
            try:
                factory = partial(create_app, create_context, settings)
                Multiprocess(configure(factory, factory=True, workers=worker_count), [listener]).run()
            finally:
                del os.environ[MULTIPROCESS_VARIABLE]


def _bind_socket(host: str, port: int) -> socket.socket:
    """Bound but not yet listening, so connections are refused until the champions are loaded."""
    # asyncio sets TCP_NODELAY only on sockets with an explicit protocol; without it a response waits 40 ms.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise OilcastError(f"Cannot listen on host={host}, port={port}: {error.strerror}.") from None
    return listener
