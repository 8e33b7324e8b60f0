"""`oilcast simulate`, `budget`, `hedge` and `collateral`."""

import datetime as dt
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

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
    Scenarios,
    Shifts,
    create_date_option,
)
from oilcast.cli.output import Out, emit_result, protect_input
from oilcast.cli.value import Quotes
from oilcast.errors import OilcastError

app = typer.Typer()
Mean = Annotated[Literal["curve", "model"], typer.Option(description="The mean of each month's price.")]


@app.command()
def simulate(
    paths: Annotated[int, typer.Option(description="The number of paths.")] = 1000,
    days: Annotated[int, typer.Option(description="Trading days ahead, up to 24 months.")] = 21,
    market: Annotated[list[str] | None, typer.Option(description="By default, all. Repeatable.")] = None,
    contracts: Annotated[int, typer.Option(description="Add this many nearest futures contracts.")] = 0,
    touch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MARKET=LEVEL",
            description="Show the probability that a close reaches this level. Repeatable.",
        ),
    ] = None,
    scenarios: Scenarios = None,
    seed: Annotated[
        int | None, typer.Option(ge=0, description="By default, the seed in params.yaml.")
    ] = None,
    as_of: AsOf = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Draw joint price paths, as rows of path, date, market and price."""
    from oilcast import api

    result = api.simulate(
        market,
        paths=paths,
        days=days,
        contracts=contracts,
        scenarios=scenarios or (),
        touches=touch or (),
        seed=seed,
        as_of=as_of,
        data=data,
        model=model,
    )
    emit_result(result, output_format, out)


@app.command()
def budget(
    positions: Positions,
    confidence: Confidence = 0.95,
    mean: Mean = "curve",
    hedge: Annotated[
        list[str] | None,
        typer.Option(metavar="MARKET", description="Evaluate this market as a hedge too. Repeatable."),
    ] = None,
    scenarios: Scenarios = None,
    shifts: Shifts = None,
    as_of: AsOf = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print cash flows by month, quarter and year, with and without the hedges."""
    from oilcast import api

    _protect_inputs(out, positions, quotes)
    result = api.budget(
        positions,
        confidence,
        mean=mean,
        hedges=hedge or (),
        scenarios=scenarios or (),
        shifts=shifts or (),
        as_of=as_of,
        currency=currency,
        quotes=quotes,
        columns=columns,
        data=data,
        model=model,
    )
    emit_result(result, output_format, out)


@app.command()
def hedge(
    positions: Positions,
    hedge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MARKET", description="A market to trade; by default the book's own. Repeatable."
        ),
    ] = None,
    policy: Annotated[Path | None, typer.Option(description="A YAML file of instruments and limits.")] = None,
    confidence: Confidence = 0.95,
    mean: Mean = "curve",
    backtest: Annotated[
        bool, typer.Option("--backtest", description="Replay the policy from each past quarter's end.")
    ] = False,
    start: Annotated[dt.date | None, create_date_option("The backtest's first date of hedging.")] = None,
    end: Annotated[dt.date | None, create_date_option("The backtest's last date of hedging.")] = None,
    as_of: AsOf = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print the trades to add, with the budget before and after, or replay that policy on history."""
    from oilcast import api

    _protect_inputs(out, positions, quotes, policy)
    if (start or end) and not backtest:
        raise OilcastError("--start and --end apply only to a backtest. Add --backtest.")
    function = partial(api.backtest_hedge, start=start, end=end) if backtest else api.hedge
    result = function(
        positions,
        policy=policy,
        hedges=hedge or (),
        confidence=confidence,
        mean=mean,
        as_of=as_of,
        currency=currency,
        quotes=quotes,
        columns=columns,
        data=data,
        model=model,
    )
    emit_result(result, output_format, out)


@app.command()
def collateral(
    positions: Positions,
    confidence: Confidence = 0.95,
    scenarios: Scenarios = None,
    shifts: Shifts = None,
    as_of: AsOf = None,
    currency: Currency = None,
    quotes: Quotes = None,
    columns: ColumnMap = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print the collateral that each counterparty can call, now and at its peak."""
    from oilcast import api

    _protect_inputs(out, positions, quotes)
    result = api.collateral(
        positions,
        confidence,
        scenarios=scenarios or (),
        shifts=shifts or (),
        as_of=as_of,
        currency=currency,
        quotes=quotes,
        columns=columns,
        data=data,
        model=model,
    )
    emit_result(result, output_format, out)


def _protect_inputs(out: Path | None, *paths: Path | None) -> None:
    for path in filter(None, paths):
        protect_input(path, out)
