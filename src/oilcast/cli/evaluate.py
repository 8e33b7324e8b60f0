"""Commands that evaluate models and data."""

import datetime as dt
import json
import textwrap
from pathlib import Path
from typing import Annotated, Literal

import typer

from oilcast.cli.options import Data, Format, Market, Sampling, create_date_option
from oilcast.cli.output import Out, emit_table, protect_inputs
from oilcast.runtime.console import print_note

app = typer.Typer()
View = Literal[
    "leaderboard",
    "tests",
    "point",
    "direction",
    "ranges",
    "volatility",
    "extremes",
    "years",
    "stress",
    "risk",
]


@app.command()
def compare(
    files: Annotated[
        list[Path] | None,
        typer.Argument(description="Forecasts made elsewhere: points, quantiles or full tables."),
    ] = None,
    market: Market = None,
    sampling: Sampling = None,
    horizon: Annotated[
        list[int] | None,
        typer.Option(
            ge=1,
            le=400,
            description="Steps ahead; may be repeated. By default all, but 1 when the backtests are printed.",
        ),
    ] = None,
    start: Annotated[dt.date | None, create_date_option("The first target date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The last target date.")] = None,
    show: Annotated[View, typer.Option(description="Which table to print.")] = "leaderboard",
    model: Annotated[
        list[str] | None,
        typer.Option(description="A model to forecast from the files' origins; may be repeated."),
    ] = None,
    data: Data = None,
    output_format: Format = "table",
    out: Out = None,
    alone: Annotated[
        bool, typer.Option("--alone", description="Compare the files without the workspace.")
    ] = False,
) -> None:
    """Rank models on the same dates, and test the differences."""
    from oilcast.environment import create_context
    from oilcast.reporting.terminal import format_comparison, format_data_age
    from oilcast.services.compare import Selection, compare_models

    protect_inputs(out, files or ())
    context, is_text = create_context(data), output_format == "table"
    horizons = horizon or ([1] if is_text and not files and not out else None)
    selection = Selection(market, sampling, horizons, start, end)
    result = compare_models(context, files or [], selection, show, alone, model or ())
    units = {name: context.params.get_series(name).unit for name in result.data_ends}
    emit_table(
        result.table,
        output_format,
        out,
        text=format_comparison(result.table, show, units) if is_text and not out else None,
        notes=[*result.notes, format_data_age(result.data_ends, context.today)],
        name=show,
    )


@app.command()
def diagnose(
    market: Market = None,
    start: Annotated[dt.date | None, create_date_option("The first date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The last date.")] = None,
    data: Data = None,
    output_format: Annotated[
        Literal["table", "json"], typer.Option("--format", description="json holds every test.")
    ] = "table",
) -> None:
    """Describe the data: statistics, correlations, unit roots, Granger tests and lag order."""
    from oilcast.environment import create_context
    from oilcast.reporting.terminal import format_data_age, format_diagnostics
    from oilcast.services.diagnose import diagnose_data

    context = create_context(data)
    result = diagnose_data(context, market, start, end)
    data_age = format_data_age(result.data_ends, context.today)
    if output_format == "table":
        print(format_diagnostics(result.diagnostics), data_age, sep="\n\n")
    else:
        print(json.dumps(result.diagnostics, indent=1))
        print_note(data_age)


@app.command()
def report() -> None:
    """Write outputs/report.html, one file that works offline."""
    from oilcast.environment import create_context
    from oilcast.services.report.page import save_report

    print(save_report(create_context()))


@app.command()
def study(
    name: Annotated[str, typer.Argument(description="bayesian-dl, ml-comparison or student-lstm.")],
) -> None:
    """Reproduce a published study under the protocol in pipelines/NAME/params.yaml."""
    from oilcast.api import run_study

    output = run_study(name)
    for claim in output.claims:
        print(f"{claim.verdict}: {claim.text}")
        print(textwrap.fill(claim.evidence, 100, initial_indent="  ", subsequent_indent="  "))
    print_note(f"Wrote results.csv and report.html in {output.output_directory}")
