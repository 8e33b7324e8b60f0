"""Commands on a book, and `oilcast simulate`."""

import datetime as dt
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oilcast.cli.daily import ALARM_EXIT_STATUS
from oilcast.cli.options import Data, Format, Model, Scenarios, create_date_option, get_arguments
from oilcast.cli.output import Out, emit_result, protect_inputs
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    from oilcast.results import Result

app = typer.Typer()

Positions = Annotated[Path, typer.Argument(description="A CSV or xlsx file with a row for each position.")]
Confidence = Annotated[float, typer.Option(description="0.95, 0.975 or 0.99.")]
Shifts = Annotated[
    list[str] | None,
    typer.Option(
        "--shift", description="Move whole curves or volatility: +10%, wti=-30% or vol=+5. Repeatable."
    ),
]
Currency = Annotated[
    str | None, typer.Option(description="Such as eur. By default, book.currency in params.yaml.")
]
Quotes = Annotated[
    Path | None,
    typer.Option(description="Forward prices and volatilities by month. By default, data/quotes.csv."),
]
ColumnMap = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="HEADER=COLUMN",
        description="Read a header as this column, or `ignore` it. Repeatable.",
    ),
]
AsOf = Annotated[dt.date | None, create_date_option("Use only what was known on this date.")]
Mean = Annotated[Literal["curve", "model"], typer.Option(description="The mean of each month's price.")]


@app.command()
def value(
    invocation: typer.Context,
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

    _emit_call(invocation, api.value)


@app.command()
def pnl(
    invocation: typer.Context,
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

    _emit_call(invocation, api.pnl)


@app.command()
def risk(
    invocation: typer.Context,
    positions: Positions,
    horizons: Annotated[
        list[int] | None,
        typer.Option("--horizon", description="Trading days ahead; by default 1 and 10. Repeatable."),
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

    if backtest:
        if scenarios or shifts or quotes or len(horizons or ()) > 1:
            raise OilcastError("--backtest takes one --horizon, and no --scenario, --shift or --quotes.")
        function = partial(api.backtest_risk, horizon=horizons[0] if horizons else 1)
        _emit_call(invocation, function, omit=["backtest", "horizons"])
    elif start or end or held:
        raise OilcastError("--start, --end and --held apply only to a backtest. Add --backtest.")
    else:
        _emit_call(invocation, api.risk, omit=["backtest", "benchmarks", "held"])


@app.command()
def simulate(
    invocation: typer.Context,
    paths: Annotated[int, typer.Option(description="The number of paths.")] = 1000,
    days: Annotated[int, typer.Option(description="Trading days ahead, up to 24 months.")] = 21,
    markets: Annotated[
        list[str] | None, typer.Option("--market", description="By default, all. Repeatable.")
    ] = None,
    contracts: Annotated[int, typer.Option(description="Add this many nearest futures contracts.")] = 0,
    touches: Annotated[
        list[str] | None,
        typer.Option(
            "--touch",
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

    _emit_call(invocation, api.simulate)


@app.command()
def budget(
    invocation: typer.Context,
    positions: Positions,
    confidence: Confidence = 0.95,
    mean: Mean = "curve",
    hedges: Annotated[
        list[str] | None,
        typer.Option(
            "--hedge", metavar="MARKET", description="Evaluate this market as a hedge too. Repeatable."
        ),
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

    _emit_call(invocation, api.budget)


@app.command()
def hedge(
    invocation: typer.Context,
    positions: Positions,
    hedges: Annotated[
        list[str] | None,
        typer.Option(
            "--hedge",
            metavar="MARKET",
            description="A market to trade; by default the book's own. Repeatable.",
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

    if (start or end) and not backtest:
        raise OilcastError("--start and --end apply only to a backtest. Add --backtest.")
    _emit_call(invocation, api.backtest_hedge if backtest else api.hedge, omit=["backtest"])


@app.command()
def collateral(
    invocation: typer.Context,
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

    _emit_call(invocation, api.collateral)


@app.command("limits")
def check_limits(
    invocation: typer.Context,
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

    result = _emit_call(invocation, api.limits)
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


def _emit_call[Output: Result](
    invocation: typer.Context, function: Callable[..., Output], omit: Collection[str] = ()
) -> Output:
    """Call an API function with the command's parameters, and print or write its result."""
    params = invocation.params
    protect_inputs(params["out"], map(params.get, ("positions", "quotes", "policy")))
    result = function(**get_arguments(invocation, omit))
    emit_result(result, params["output_format"], params["out"])
    return result
