"""Commands that list, backtest and audit models."""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from oilcast.cli.options import Data, Format, Horizons, RealTime, Sampling, create_date_option, get_arguments
from oilcast.cli.output import emit_table
from oilcast.errors import OilcastError
from oilcast.runtime.console import print_note

app = typer.Typer()
ModelName = Annotated[str, typer.Option(description="A name from `oilcast models`.")]
RequiredMarket = Annotated[str, typer.Option(description="The series to forecast.")]


@app.command()
def models() -> None:
    """List the models."""
    from oilcast import api

    for name, description in api.list_models().items():
        print(f"{name:<14} {description}")


@app.command()
def backtest(
    invocation: typer.Context,
    model: ModelName,
    market: RequiredMarket = "wti",
    sampling: Sampling = None,
    horizons: Horizons = None,
    start: Annotated[dt.date | None, create_date_option("The first target date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The last target date.")] = None,
    data: Data = None,
    out: Annotated[
        Path | None, typer.Option(description="A .parquet, .xlsx or .json file; CSV with any other suffix.")
    ] = None,
    output_format: Format = "csv",
    tuned: Annotated[
        bool, typer.Option("--tuned", description="Use the settings that the pipeline's search found.")
    ] = False,
    direct: Annotated[
        bool, typer.Option("--direct", description="Fit the model to the averages themselves.")
    ] = False,
    every_origin: Annotated[
        bool, typer.Option("--every-origin", description="Forecast averages from each day.")
    ] = False,
    real_time: RealTime = False,
    track: Annotated[bool, typer.Option(description="In a workspace, log the run to MLflow.")] = True,
) -> None:
    """Walk a model forward through history, and write its forecast table."""
    from oilcast import api
    from oilcast.reporting.export import to_csv
    from oilcast.runtime.files import write_atomic

    if out and out.is_dir():
        raise OilcastError(f"--out {out} is a directory; expected a file name.")
    table = api.backtest(**get_arguments(invocation))
    if out and out.suffix.lower() not in (".parquet", ".xlsx", ".json"):
        write_atomic(out, to_csv(table))
    else:
        emit_table(table, output_format, out, name="backtest")
    for step, rows in table.dropna(subset="actual").groupby("horizon"):
        dates = " to ".join(str(day.date()) for day in rows["target"].agg(["min", "max"]))
        print_note(f"horizon {step}: CRPS {api.crps(rows).mean():.4f} over {len(rows)} outcomes, {dates}")


@app.command()
def audit(
    model: ModelName,
    market: RequiredMarket = "wti",
    data: Data = None,
    dates: Annotated[int, typer.Option(ge=1, le=250, description="The number of dates to probe.")] = 3,
) -> None:
    """Check a model for look-ahead. Exits with 1 if a later value moves an earlier forecast."""
    from oilcast import api

    probes = api.audit(market, model, data=data, dates=dates)
    print(*probes, sep="\n")
    if any(probe.moved for probe in probes):
        print(f"FAILED: {model} uses data from after its origins, or is not deterministic.")
        raise typer.Exit(1)
    print(f"Passed: no forecast of {model} on {market} depends on later data.")
