"""`oilcast simulate`, `oilcast risk` and `oilcast budget`."""

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oilcast.cli.options import Data, Format, create_date_option
from oilcast.cli.output import Out, emit_table
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()

Positions = Annotated[Path, typer.Argument(help="A CSV or xlsx file with a row for each position.")]
Model = Annotated[str | None, typer.Option(help="Fit this model here, in place of the champions.")]
Confidence = Annotated[float, typer.Option(help="0.95, 0.975 or 0.99.")]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        metavar="MARKET=LEVEL",
        help="Such as brent=130, brent=+30% or brent=130@DATE. Repeatable.",
    ),
]


@app.command()
def simulate(
    paths: Annotated[int, typer.Option(help="The number of paths.")] = 1000,
    days: Annotated[int, typer.Option(help="Trading days ahead, up to 24 months.")] = 21,
    market: Annotated[list[str] | None, typer.Option(help="By default, all. Repeatable.")] = None,
    contracts: Annotated[int, typer.Option(help="Add this many nearest futures contracts.")] = 0,
    touch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MARKET=LEVEL", help="Show the probability that a close reaches this level. Repeatable."
        ),
    ] = None,
    scenarios: Scenarios = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default, the seed in params.yaml.")] = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Draw joint price paths, as rows of path, date, market and price."""
    from oilcast import api
    from oilcast.reporting.risk_text import format_simulation, format_touches

    result = api.simulate(
        market,
        paths=paths,
        days=days,
        contracts=contracts,
        scenarios=scenarios or (),
        touches=touch or (),
        seed=seed,
        data=data,
        model=model,
    )
    notes = [*format_touches(result), *_describe_scenarios(scenarios), *result.notes]
    extra_tables = {"touches": result.touches} if touch else None
    emit_table(
        result.table,
        output_format,
        out,
        text=format_simulation(result),
        notes=notes,
        name="paths",
        extra_tables=extra_tables,
    )


@app.command()
def risk(
    positions: Positions,
    horizon: Annotated[
        list[int] | None, typer.Option(help="Trading days ahead; by default 1 and 10. Repeatable.")
    ] = None,
    confidence: Confidence = 0.99,
    scenarios: Scenarios = None,
    backtest: Annotated[
        bool,
        typer.Option("--backtest", help="Test the book's VaR on the past, at one horizon (by default 1)."),
    ] = False,
    start: Annotated[dt.date | None, create_date_option("The backtest's first target date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The backtest's last target date.")] = None,
    benchmarks: Annotated[bool, typer.Option(help="Backtest the standard VaR methods too.")] = True,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print a book's value at risk and expected shortfall, or backtest them."""
    from oilcast import api
    from oilcast.reporting.risk_text import format_book_backtest, format_risk

    _validate_output_path(positions, out)
    if not backtest:
        if start or end:
            raise OilcastError("--start and --end apply only to a backtest. Add --backtest.")
        result = api.risk(
            positions, horizon or (1, 10), confidence, scenarios=scenarios or (), data=data, model=model
        )
        notes = [*_describe_scenarios(scenarios), *result.notes]
        _emit_tables(result.tables, output_format, out, format_risk(result), notes)
        return
    if scenarios or len(horizon or ()) > 1:
        raise OilcastError("--backtest takes one --horizon and no --scenario.")
    record = api.backtest_risk(
        positions,
        horizon[0] if horizon else 1,
        start,
        end,
        confidence=confidence,
        benchmarks=benchmarks,
        data=data,
        model=model,
    )
    _emit_tables(record.tables, output_format, out, format_book_backtest(record), list(record.notes))


@app.command()
def budget(
    positions: Positions,
    confidence: Confidence = 0.95,
    hedge: Annotated[
        list[str] | None,
        typer.Option(metavar="MARKET", help="Evaluate this market as a hedge too. Repeatable."),
    ] = None,
    scenarios: Scenarios = None,
    output_format: Format = "table",
    out: Out = None,
    data: Data = None,
    model: Model = None,
) -> None:
    """Print cash flows by month, quarter and year, with and without the hedges."""
    from oilcast import api
    from oilcast.reporting.risk_text import format_budget

    _validate_output_path(positions, out)
    result = api.budget(
        positions, confidence, scenarios=scenarios or (), hedges=hedge or (), data=data, model=model
    )
    notes = [*_describe_scenarios(scenarios), *result.notes]
    _emit_tables(result.tables, output_format, out, format_budget(result), notes)


def _validate_output_path(positions: Path, out: Path | None) -> None:
    if out and out.exists() and positions.exists() and out.samefile(positions):
        raise OilcastError(f"--out {out} would overwrite the positions. Give another file name.")


def _describe_scenarios(scenarios: list[str] | None) -> list[str]:
    return [f"Scenario: {text}." for text in scenarios or ()]


def _emit_tables(
    tables: dict[str, pd.DataFrame], output_format: str, out: Path | None, text: str, notes: list[str]
) -> None:
    import pandas as pd

    (name, table), *others = tables.items()
    extra_tables = dict(others)
    if out and out.suffix.lower() == ".xlsx":
        extra_tables["notes"] = pd.DataFrame({"note": [text.partition("\n")[0], *notes]})
    emit_table(table, output_format, out, text=text, notes=notes, name=name, extra_tables=extra_tables)
