"""`oilcast data ...`"""

import datetime as dt
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oilcast.cli.options import Data, Format, get_arguments
from oilcast.cli.output import Out, emit_table
from oilcast.markets.definitions import ExpiryRule, HolidayCalendar, Release, Unit
from oilcast.runtime.console import print_note

if TYPE_CHECKING:
    from oilcast.api import AddedData

app = typer.Typer(description="Fill and inspect data/.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(description="A text, Excel, Parquet, JSON, XML or zip file.")]
Column = Annotated[str | None, typer.Option(description="The column of values, by name, word or number.")]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(description="How to read 01/02/24.")]
Decimal = Annotated[Literal["point", "comma"] | None, typer.Option(description="The decimal mark.")]


@app.command("starter")
def write_starter_data() -> None:
    """Fill an empty data/ with real prices that end in 2019 and 2020. It needs no network."""
    from oilcast.data.sources import starter
    from oilcast.environment import create_context

    # Not through oilcast.api: `make run` calls this each time, and it needs no pandas.
    workspace = create_context().require_workspace()
    with workspace.lock("data"):
        is_written = starter.write_starter_data(workspace.data)
    if is_written:
        print(
            "data/ holds the starter data, whose WTI ends in January 2019. `oilcast data fetch` updates it."
        )
    else:
        print("data/ already holds other series, and is left as it is.")


@app.command("fetch")
def fetch_data(
    names: Annotated[
        list[str] | None, typer.Argument(description="Series and curves; by default all.")
    ] = None,
) -> None:
    """Download the newest values. A series whose sources fail keeps its file."""
    from oilcast import api

    print_note("Fetching...")
    api.fetch_data(
        names or (),
        lambda outcome: print(
            f"{outcome.name}: {outcome.status}, {outcome.detail}".replace("\n", "\n  "), flush=True
        ),
    )


@app.command("add")
def add_data(
    invocation: typer.Context,
    name: Annotated[
        str, typer.Argument(description="The series' name, or MARKET_curve for futures settlements.")
    ],
    file: File,
    correct: Annotated[
        bool,
        typer.Option("--correct", description="Overwrite stored values, for past forecasts and fits too."),
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", description="Discard the stored series instead of merging.")
    ] = False,
    role: Annotated[
        Literal["market", "driver", "both", "reference"] | None,
        typer.Option(description="A new series is a market by default."),
    ] = None,
    column: Column = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    transform: Annotated[
        Literal["return", "log", "level", "change", "event", "scheduled"] | None,
        typer.Option(
            description="A driver's form as a model input. event and scheduled are for lists of dates."
        ),
    ] = None,
    lag: Annotated[
        int | None, typer.Option(ge=0, description="Days until a driver's value is published.")
    ] = None,
    stale: Annotated[int | None, typer.Option(ge=1, description="Days that it then stays in use.")] = None,
    calendar: Annotated[HolidayCalendar | None, typer.Option(description="A market's holidays.")] = None,
    unit: Annotated[Unit | None, typer.Option(description="A market's unit.")] = None,
    release: Annotated[
        Release | None, typer.Option(description="The schedule on which values appear.")
    ] = None,
    futures: Annotated[
        str | None, typer.Option(description="The market whose curve this one follows.")
    ] = None,
    expiry: Annotated[
        ExpiryRule | None, typer.Option(description="The expiry rule of the market's futures.")
    ] = None,
    front_month: Annotated[
        bool,
        typer.Option(
            "--front-month", description="The values are the nearest contract's, not roll-adjusted."
        ),
    ] = False,
    accept: Annotated[
        list[dt.datetime] | None,
        typer.Option(
            formats=["%Y-%m-%d"], description="A date whose gap, stuck value or jump is real. Repeatable."
        ),
    ] = None,
) -> None:
    """Validate a file, merge it into data/, and record it in params.yaml and data.dvc."""
    from oilcast import api

    options = get_arguments(invocation, omit=["name", "file"])
    options |= {"front_month": front_month or None, "accept": [time.date() for time in accept or ()]}
    result = api.add_data(name, file, **options)
    print(*result.parsing_notes, *_describe_addition(name, result), *result.notes, sep="\n")


@app.command("list")
def list_data(data: Data = None, output_format: Format = "table", out: Out = None) -> None:
    """List the series and curves in data/, and the age of each."""
    from oilcast import api
    from oilcast.markets.units import format_price
    from oilcast.reporting.terminal import format_table

    table = api.list_data(data)
    units = table["unit"].fillna("")
    values = [
        format_price(value, unit, with_unit=False) if unit else f"{value:.7g}"
        for value, unit in zip(table["value"], units, strict=True)
    ]
    text = format_table(table.assign(value=values, unit=units).astype(str))
    emit_table(table, output_format, out, text=text, notes=table.attrs["notes"], name="data")


@app.command("show")
def show_file(
    file: File, column: Column = None, date_order: DateOrder = None, decimal: Decimal = None
) -> None:
    """Print a file as it is read: date,value, oldest first."""
    from oilcast.data.parsing.reader import parse_series
    from oilcast.params.series import SeriesParams

    series_params = SeriesParams(column=column, date_order=date_order, decimal=decimal)
    if file.stem.lower().endswith("_curve") and column is None:
        from oilcast.data.parsing.curves import read_curve_table

        rows = read_curve_table(file, series_params)[["date", "contract", "settlement", "expiry"]]
        print(rows.dropna(axis="columns", how="all").to_csv(index=False, lineterminator="\n"), end="")
        return
    parsed = parse_series(file, file.stem, series_params, exact=True)
    if sys.stderr.isatty():
        from oilcast.data.storage.importing import describe_parsing

        print_note(describe_parsing(parsed))
    for note in parsed.notes:
        print_note(note)
    print(parsed.series.to_csv(header=["value"], lineterminator="\n"), end="")


def _describe_addition(name: str, result: AddedData) -> list[str]:
    series_params, usage = result.spec, "a curve"
    if series_params is not None:
        driver = f"a driver (transform {series_params.transform}, lag {series_params.lag} days)"
        usage = {
            "market": "a market",
            "driver": driver,
            "both": f"a market and {driver}",
            "reference": "a reference series",
        }[series_params.role]
    lines = [f"{'Added' if result.changed else 'Kept'} data/{result.path.name} as {usage}: {result.summary}."]
    if series_params is None or series_params.is_driver:
        models = ", ".join(result.models)
        lines.append(
            f"Models that will use it: {models}."
            if models
            else "No model in params.yaml takes it as an input now."
        )
    if series_params is not None and series_params.is_market and series_params.unit is None:
        lines.append(f"The unit of {name} is unknown, so quantities cannot be priced. Give it with --unit.")
    if series_params is not None and series_params.transform == "event":
        lines.append(
            "If every date was announced beforehand, --transform scheduled tells models a day ahead."
        )
    return [*lines, "Run `dvc repro` to use it."]
