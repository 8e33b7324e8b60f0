"""`oilcast forecast` and `oilcast summary`."""

import datetime as dt
from typing import Annotated, Literal

import typer

from oilcast.cli.options import (
    Data,
    Format,
    Horizons,
    Market,
    Model,
    RealTime,
    Scenarios,
    create_date_option,
    get_arguments,
)
from oilcast.cli.output import Out, emit_table
from oilcast.errors import OilcastError

app = typer.Typer()


@app.command()
def forecast(
    invocation: typer.Context,
    market: Market = None,
    sampling: Annotated[
        Literal["daily", "weekly", "monthly", "quarterly", "yearly"] | None,
        typer.Option(description="Daily prices, or the averages of a period."),
    ] = None,
    horizons: Horizons = None,
    all_rows: Annotated[
        bool, typer.Option("--all", description="Print every row. CSV, JSON and --out always have them all.")
    ] = False,
    output_format: Format = "table",
    out: Out = None,
    barrels: Annotated[
        float | None, typer.Option(description="A position, negative if short: risk in dollars.")
    ] = None,
    confidence: Annotated[
        float, typer.Option(description="Of VaR and expected shortfall: 0.95, 0.975 or 0.99.")
    ] = 0.99,
    above: Annotated[
        float | None, typer.Option(description="Show the probability of ending above this price.")
    ] = None,
    below: Annotated[
        float | None, typer.Option(description="Show the probability of ending below this price.")
    ] = None,
    touch: Annotated[
        float | None,
        typer.Option(description="Show the probability that a close reaches this price on the way."),
    ] = None,
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="MARKET=PRICE", description="Your own quote for today. Repeatable."),
    ] = None,
    scenarios: Scenarios = None,
    explain: Annotated[
        bool, typer.Option("--explain", description="Split the median and the width by cause.")
    ] = False,
    as_of: Annotated[
        dt.date | None, create_date_option("Forecast as on a past day, with that day's fit.")
    ] = None,
    real_time: RealTime = False,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print the forecasts from today: the champions', or with --data or --model those of a new fit."""
    from oilcast import api
    from oilcast.reporting.forecast_text import describe_past_targets, format_explanation, format_forecast

    arguments = get_arguments(invocation, omit=["all_rows", "explain", "price", "confidence"])
    arguments["prices"] = dict(map(_parse_quote, price or ()))
    if explain:
        if arguments.keys() & {"scenarios", "barrels", "above", "below", "touch"}:
            raise OilcastError(
                "--explain cannot be combined with --scenario, --barrels, --above, --below or --touch."
            )
        table = api.explain(**arguments)
        text, notes = format_explanation(table), table.attrs["notes"]
        emit_table(table, output_format, out, text=text, notes=notes, name="explanation")
        return
    table = api.forecast(**arguments, confidence=confidence)
    notes = [*(f"Scenario: {text}." for text in scenarios or ()), *table.attrs["notes"]]
    notes += [] if as_of else describe_past_targets(table)
    text = format_forecast(table, is_short=not (all_rows or sampling or horizons))
    emit_table(table, output_format, out, text=text, notes=notes, name="forecast")


@app.command()
def summary() -> None:
    """Print on one screen what was trained, which models won, a few forecasts and what to do next."""
    from oilcast import api
    from oilcast.reporting.summary_text import format_summary

    summary = api.summarize()
    print(
        format_summary(
            summary.champions, summary.models, summary.forecasts, summary.notes, summary.next_commands
        )
    )


def _parse_quote(text: str) -> tuple[str, float]:
    market, _, price = text.partition("=")
    try:
        return market.strip().lower(), float(price)
    except ValueError:
        raise OilcastError(f"--price {text!r} is invalid; expected MARKET=PRICE, such as wti=61.5.") from None
