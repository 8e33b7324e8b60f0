"""Serving and export."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oilcast.environment import create_context
from oilcast.params.base import Sampling

if TYPE_CHECKING:
    from oilcast.tracking.versions import Version

__all__ = ["export", "serve"]


def serve(
    market: str | None = None,
    sampling: Sampling | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 5001,
    workers: int = 1,
    token: str | None = None,
) -> None:
    """Serve the desk, all champions and the book commands over HTTP, until interrupted.

    `market` and `sampling` select the default champion of /invocations. A `host` other than loopback needs
    a `token`, which defaults to the environment variable OILCAST_TOKEN.
    """
    from oilcast.serving.access import TOKEN_VARIABLE
    from oilcast.serving.server import run_server
    from oilcast.serving.settings import ServerSettings

    directory = create_context().require_workspace().params_file.parent
    settings = ServerSettings(market, sampling, token or os.environ.get(TOKEN_VARIABLE) or None)
    run_server(partial(create_context, directory=directory), settings, host, port, workers)


def export(directory: Path | str, market: str | None = None, sampling: Sampling | None = None) -> Version:
    """Write a champion (by default WTI daily) to a new directory as an MLflow model; return its version."""
    from oilcast.tracking.export import export_version
    from oilcast.tracking.registry import Registry, filter_champions
    from oilcast.tracking.store import Store

    registry = Registry(Store(create_context().require_workspace()))
    version = filter_champions(registry.list_champions(), market, sampling)[0]
    export_version(registry, version, Path(directory))
    return version
