"""`oilcast risk`."""

import datetime as dt
from typing import Annotated

import typer

from oilcast.cli.options import (
    AsOf,
    ColumnMap,
    Confidence,
    Currency,
    Data,
    Format,
    Model,
    Positions,
    Quotes,
    Scenarios,
    Shifts,
    create_date_option,
)
from oilcast.cli.output import Out, emit_result, protect_input
from oilcast.errors import OilcastError

app = typer.Typer()


@app.command()
def risk(
    positions: Positions,
    horizon: Annotated[
        list[int] | None, typer.Option(description="Trading days ahead; by default 1 and 10. Repeatable.")
    ] = None,
    confidence: Confidence = 0.99,
    scenarios: Scenarios = None,
    shifts: Shifts = None,
    backtest: Annotated[
        bool,
        typer.Option(
            "--backtest", description="Test the book's VaR on the past, at one horizon (by default 1)."
        ),
    ] = False,
    start: Annotated[dt.date | None, create_date_option("The backtest's first target date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The backtest's last target date.")] = None,
    benchmarks: Annotated[bool, typer.Option(description="Backtest the standard VaR methods too.")] = True,
    held: Annotated[
        bool, typer.Option("--held", description="Backtest the positions that `oilcast update` recorded.")
    ] = False,
    as_of: AsOf = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print a book's value at risk and expected shortfall, or backtest them."""
    from oilcast import api

    for path in filter(None, (positions, quotes)):
        protect_input(path, out)
    if backtest:
        if scenarios or shifts or quotes or len(horizon or ()) > 1:
            raise OilcastError("--backtest takes one --horizon, and no --scenario, --shift or --quotes.")
        result = api.backtest_risk(
            positions,
            horizon[0] if horizon else 1,
            start,
            end,
            confidence=confidence,
            benchmarks=benchmarks,
            held=held,
            as_of=as_of,
            currency=currency,
            columns=columns,
            data=data,
            model=model,
        )
    elif start or end or held:
        raise OilcastError("--start, --end and --held apply only to a backtest. Add --backtest.")
    else:
        result = api.risk(
            positions,
            horizon or (1, 10),
            confidence,
            scenarios=scenarios or (),
            shifts=shifts or (),
            quotes=quotes,
            as_of=as_of,
            currency=currency,
            columns=columns,
            data=data,
            model=model,
        )
    emit_result(result, output_format, out)
