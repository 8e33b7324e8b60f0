"""Commands for the model registry."""

from pathlib import Path
from typing import Annotated

import typer

from oilcast.cli.options import Host, Market, Port, Sampling
from oilcast.errors import OilcastError

app = typer.Typer()


@app.command("promote")
def promote_models(
    market: Market = None,
    sampling: Sampling = None,
    force: Annotated[bool, typer.Option("--force", description="Override the gate. Needs --reason.")] = False,
    reason: Annotated[
        str, typer.Option(description="Why the gate is overridden; stored on the version.")
    ] = "",
    model: Annotated[
        str | None, typer.Option(description="The model to force; by default the one with the lowest CRPS.")
    ] = None,
) -> None:
    """Publish the backtests, and let the best candidate challenge each market's champion."""
    from oilcast import api

    if force != bool(reason.strip()):
        raise OilcastError('--force and --reason must be given together: --force --reason "why".')
    print(*api.promote(market, sampling, model=model, force=reason.strip() or None), sep="\n")


@app.command("rollback")
def roll_back_champion(market: Market = None, sampling: Sampling = None) -> None:
    """Restore the previous champion of a market (by default WTI), or of one of its samplings."""
    from oilcast import api

    print(api.rollback(market, sampling))


@app.command("restore")
def restore_inputs(
    directory: Annotated[Path, typer.Argument(metavar="DIR", description="A new directory.")],
    market: Market = None,
    sampling: Sampling = None,
    version: Annotated[
        int | None, typer.Option(description="A version number; by default the champion's.")
    ] = None,
) -> None:
    """Write the data and parameters from which a model version was registered."""
    from oilcast import api

    print(api.restore(directory, market, sampling, version))


@app.command("ui")
def open_ui(host: Host = "127.0.0.1", port: Port = 5000) -> None:
    """Serve the MLflow UI for this workspace's runs and models."""
    from oilcast.environment import create_context
    from oilcast.tracking.store import Store
    from oilcast.tracking.ui import run_ui

    run_ui(Store(create_context().require_workspace()), host, port, replace_process=True)
