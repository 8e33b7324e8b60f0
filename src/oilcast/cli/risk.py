"""`oilcast risk`."""

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oilcast.cli.options import Confidence, Data, Format, Model, Positions, Scenarios, create_date_option
from oilcast.cli.output import Out, emit_table
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


@app.command()
def risk(
    positions: Positions,
    horizon: Annotated[
        list[int] | None, typer.Option(description="Trading days ahead; by default 1 and 10. Repeatable.")
    ] = None,
    confidence: Confidence = 0.99,
    scenarios: Scenarios = None,
    backtest: Annotated[
        bool,
        typer.Option(
            "--backtest", description="Test the book's VaR on the past, at one horizon (by default 1)."
        ),
    ] = False,
    start: Annotated[dt.date | None, create_date_option("The backtest's first target date.")] = None,
    end: Annotated[dt.date | None, create_date_option("The backtest's last target date.")] = None,
    benchmarks: Annotated[bool, typer.Option(description="Backtest the standard VaR methods too.")] = True,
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
