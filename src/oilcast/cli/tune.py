"""`oilcast tune`"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from oilcast.cli.options import Data, get_arguments
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    from oilcast.backtesting.sweeps import Sweep

app = typer.Typer()


@app.command()
def tune(
    invocation: typer.Context,
    model: Annotated[
        str | None, typer.Option(description="Default: those with trials in params.yaml.")
    ] = None,
    market: Annotated[str | None, typer.Option(description="Default: those with daily prices.")] = None,
    trials: Annotated[
        int | None, typer.Option(ge=1, description="The total, including the defaults.")
    ] = None,
    data: Data = None,
    seconds: Annotated[float | None, typer.Option(description="Start no trial after this duration.")] = None,
    sampler: Annotated[str | None, typer.Option(description="gp, tpe, random or grid.")] = None,
    folds: Annotated[int | None, typer.Option(description="The number of validation years.")] = None,
    parallel: Annotated[int | None, typer.Option(description="The number of concurrent trials.")] = None,
    asha: Annotated[bool | None, typer.Option(description="Stop a network's weak trials early.")] = None,
    address: Annotated[str | None, typer.Option(description="A Ray cluster's head, as HOST:PORT.")] = None,
    cpus: Annotated[float | None, typer.Option(description="CPUs per trial.")] = None,
    gpus: Annotated[float | None, typer.Option(description="GPUs per trial; may be a fraction.")] = None,
) -> None:
    """Search for a model's settings, on data before the backtest."""
    from oilcast import api

    sweeps = api.tune(**get_arguments(invocation))
    if sections := [_format_sweep(sweep) for sweep in sweeps if sweep.trials]:
        print("\n\n".join(sections))
    if not any(sweep.is_tuned for sweep in sweeps):
        raise OilcastError("No model was tuned, for the reason above.")


def _format_sweep(sweep: Sweep) -> str:
    import pandas as pd

    from oilcast.reporting.terminal import format_table

    rows = [
        {
            "trial": str(trial["number"]),
            "origin": trial["origin"],
            **{name: str(value) for name, value in trial["settings"].items()},
            "CRPS": trial["status"] if trial["loss"] is None else f"{trial['loss']:#.5g}",
            "": "best" if trial["number"] == sweep.best_trial else " ".join((trial["error"] or "").split()),
        }
        for trial in sweep.trials
    ]
    years = f"{sweep.folds[0]} to {sweep.folds[-1]}"
    lines = [f"{sweep.model} on {sweep.market}: one-step {sweep.sampling} CRPS, {years}"]
    lines.append(format_table(pd.DataFrame(rows)))
    if sweep.best_trial is not None:
        lines.append(sweep.describe_result())
    if sweep.best_trial:
        lines += [
            f"To use it for all markets, put this under models.{sweep.model} in params.yaml "
            "and run `dvc repro`:",
            f"  settings: {json.dumps(sweep.fixed | sweep.best)}",
            "  trials: 0",
        ]
    return "\n".join(lines)
