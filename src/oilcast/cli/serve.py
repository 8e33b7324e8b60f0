"""`oilcast serve` and `oilcast export`"""

from pathlib import Path
from typing import Annotated

import typer

from oilcast.cli.options import Market, Port, Sampling

app = typer.Typer()


@app.command()
def serve(
    market: Market = None,
    sampling: Sampling = None,
    host: Annotated[
        str, typer.Option(description="The address to listen on. Beyond loopback, OILCAST_TOKEN must be set.")
    ] = "127.0.0.1",
    port: Port = 5001,
    workers: Annotated[int, typer.Option(ge=1, le=256, description="The number of server processes.")] = 1,
) -> None:
    """Serve the desk, all champions and the book commands over HTTP, following promotions and new data.

    --market and --sampling select the default champion of /invocations (otherwise WTI daily).
    """
    from oilcast import api

    api.serve(market, sampling, host=host, port=port, workers=workers)


@app.command()
def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", description="A new directory.")],
    market: Market = None,
    sampling: Sampling = None,
) -> None:
    """Write one champion (by default WTI daily) as a portable MLflow model."""
    from oilcast import api

    version = api.export(directory, market, sampling)
    print(f"Wrote {version.name} version {version.number} ({version.model}) to {directory}.")
