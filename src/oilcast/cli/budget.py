"""`oilcast simulate` and `oilcast budget`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oilcast.cli.options import Confidence, Data, Format, Model, Positions, Scenarios
from oilcast.cli.output import Out, emit_table
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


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
def budget(
    positions: Positions,
    confidence: Confidence = 0.95,
    hedge: Annotated[
        list[str] | None,
        typer.Option(metavar="MARKET", description="Evaluate this market as a hedge too. Repeatable."),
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
