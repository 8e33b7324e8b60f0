"""Commands for daily operation."""

import datetime as dt
from typing import Annotated

import typer

from oilcast.cli.options import Format, create_date_option
from oilcast.cli.output import Out, emit_table

ALARM_EXIT_STATUS = 3

app = typer.Typer()


@app.command("update")
def run_update(
    fetch: Annotated[bool, typer.Option(description="Download new data first.")] = True,
    output_format: Format = "table",
    out: Out = None,
) -> None:
    """The daily job: fetch, validate, forecast, record, monitor and report. Exits with 3 on an alarm."""
    from oilcast.api import update
    from oilcast.reporting.monitor_text import format_checks, summarize_issued_forecast

    result = update(fetch=fetch)
    notes = [*result.refits, *summarize_issued_forecast(result.forecast, result.ledger_line_count)]
    notes += [*result.books, *([f"Wrote {result.report}"] if result.report else [])]
    emit_table(
        result.checks, output_format, out, text=format_checks(result.checks), notes=notes, name="checks"
    )
    raise typer.Exit(ALARM_EXIT_STATUS if result.checks["alarm"].any() else 0)


@app.command("monitor")
def run_monitor(
    as_of: Annotated[dt.date | None, create_date_option("Run the checks as of a past date.")] = None,
    output_format: Format = "table",
    out: Out = None,
) -> None:
    """Check the issued forecasts and the books' limits. Exits with 3 on an alarm."""
    from oilcast.api import monitor
    from oilcast.reporting.monitor_text import format_checks

    checks = monitor(as_of)
    emit_table(checks, output_format, out, text=format_checks(checks), name="checks")
    raise typer.Exit(ALARM_EXIT_STATUS if checks["alarm"].any() else 0)
