"""`oilcast limits` and `oilcast history`."""

from typing import Annotated

import typer

from oilcast.cli.daily import ALARM_EXIT_STATUS
from oilcast.cli.options import AsOf, ColumnMap, Currency, Data, Format, Model, Positions, Shifts
from oilcast.cli.output import Out, emit_result, protect_input

app = typer.Typer()


@app.command("limits")
def check_limits(
    positions: Positions,
    as_of: AsOf = None,
    shifts: Shifts = None,
    currency: Currency = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Check a book against the limits in params.yaml. Exits with 3 on a breach."""
    from oilcast import api

    protect_input(positions, out)
    result = api.limits(
        positions,
        as_of=as_of,
        shifts=shifts or (),
        currency=currency,
        columns=columns,
        data=data,
        model=model,
    )
    emit_result(result, output_format, out)
    raise typer.Exit(ALARM_EXIT_STATUS if any(use.is_breached for use in result.uses) else 0)


@app.command("history")
def show_history(
    book: Annotated[
        str, typer.Argument(description="A book under book.tracked in params.yaml.")
    ] = "positions.csv",
    output_format: Format = "table",
    out: Out = None,
) -> None:
    """Print the value and VaR that the daily job has recorded for a book."""
    from oilcast import api

    emit_result(api.history(book), output_format, out)
