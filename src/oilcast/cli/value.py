"""`oilcast value` and `oilcast pnl`."""

import datetime as dt
from typing import Annotated

import typer

from oilcast.cli.options import (
    AsOf,
    ColumnMap,
    Currency,
    Data,
    Format,
    Positions,
    Quotes,
    Shifts,
    create_date_option,
)
from oilcast.cli.output import Out, emit_result, protect_input

app = typer.Typer()


@app.command()
def value(
    positions: Positions,
    as_of: AsOf = None,
    shifts: Shifts = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
) -> None:
    """Print each position's value and Greeks at the forward curve."""
    from oilcast import api

    for path in filter(None, (positions, quotes)):
        protect_input(path, out)
    result = api.value(
        positions,
        as_of=as_of,
        shifts=shifts or (),
        currency=currency,
        quotes=quotes,
        columns=columns,
        data=data,
    )
    emit_result(result, output_format, out)


@app.command()
def pnl(
    positions: Positions,
    start: Annotated[
        dt.date | None, create_date_option("From this day's close. By default, the day before --end.")
    ] = None,
    end: Annotated[dt.date | None, create_date_option("By default, the last day with prices.")] = None,
    history: Annotated[
        bool,
        typer.Option(
            "--history", description="Use the positions that `oilcast update` recorded for this book."
        ),
    ] = False,
    as_of: AsOf = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
) -> None:
    """Explain the change in the positions' value, day by day."""
    from oilcast import api

    for path in filter(None, (positions, quotes)):
        protect_input(path, out)
    result = api.pnl(
        positions,
        start,
        end,
        history=history,
        as_of=as_of,
        currency=currency,
        quotes=quotes,
        columns=columns,
        data=data,
    )
    emit_result(result, output_format, out)
