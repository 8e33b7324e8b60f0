"""The report's sections on a book of positions: its risk and its hedged budget."""

import pandas as pd

from oilcast.reporting.charts import Band, Bars, Chart, Line, Trace
from oilcast.reporting.page import Block, Paragraphs, Section, Tile, Tiles
from oilcast.reporting.summaries import format_count
from oilcast.reporting.tables import format_date, format_level, format_rounded
from oilcast.results import Column, Table
from oilcast.risk.budget import BudgetResult
from oilcast.risk.var.portfolio import RiskResult

CURRENCY = "usd"
MAX_POSITION_ROWS = 20
RISK_COLUMNS = [
    Column("name", "position"),
    Column("var", "VaR", "integer"),
    Column("es", "ES", "integer"),
    Column("component_var", "component VaR", "integer"),
    Column("stressed_var", "stressed VaR", "integer"),
    Column("scenario_pnl", "scenario P&L", "integer"),
]
BUDGET_COLUMNS = [
    Column("period", "period"),
    *(
        Column(f"{book}_{name}", label.format(book), "integer")
        for book in ("unhedged", "hedged")
        for name, label in (("mean", "{} mean"), ("low", "low"), ("high", "high"), ("cfar", "CFaR"))
    ),
]
HEDGE_COLUMNS = [
    Column("exposure", "exposure"),
    Column("hedge", "hedged with"),
    Column("current_ratio", "current ratio", "{:z.0%}".format),
    Column("optimal_ratio", "optimal ratio", "{:z.0%}".format),
    Column("correlation", "correlation", "{:z.2f}".format),
    Column("unhedged_cfar", "unhedged CFaR", "integer"),
    Column("residual_cfar", "CFaR at the optimum", "integer"),
]


def build_risk_section(result: RiskResult, source: str) -> Section:
    """`source` names the positions file."""
    level, tiles, tables = format_level(result.confidence), [], list[Block]()
    for horizon, rows in result.table.groupby("horizon"):
        total, days = rows.iloc[-1], format_count(int(horizon), "day")
        tiles.append(
            Tile(
                f"{level} VaR, {days}",
                format_rounded(total["var"]),
                CURRENCY,
                f"expected shortfall {format_rounded(total['es'])}",
            )
        )
        tables.append(_build_position_table(rows, f"Risk by position, {days}"))
    if pd.notna(total["stressed_var"]):
        tiles.append(Tile(f"Stressed VaR, {days}", format_rounded(total["stressed_var"]), CURRENCY))
    if "scenario_pnl" in total:
        tiles.append(Tile("Profit under the scenario", format_rounded(total["scenario_pnl"]), CURRENCY))
    crises = result.crises.dropna(subset="pnl")
    bars = Bars(crises["crisis"], crises["pnl"], "", horizontal=True)
    chart = Chart(
        "Today's book in past crises", [bars], "Profit and loss.", y_label=CURRENCY, y_format=",.0f"
    )
    introduction = f"The positions of {source}, at the prices of {format_date(result.origin)}."
    return Section(
        "The book's risk",
        [[Tiles(tiles)], tables, [*([chart] if len(crises) else []), *_build_notes(result.notes)]],
        introduction,
    )


def build_budget_section(result: BudgetResult) -> Section:
    level, table = format_level(result.confidence), result.table
    total, is_monthly = table.iloc[-1], table["sampling"] == "monthly"
    tiles = [
        Tile(f"{label}, {book}", format_rounded(total[f"{book}_{name}"]), CURRENCY)
        for name, label in (("mean", "Expected cash flow"), ("cfar", f"{level} cash flow at risk"))
        for book in ("unhedged", "hedged")
    ]
    months, traces = table[is_monthly], list[Trace]()
    for color, book in ((1, "unhedged"), (0, "hedged")):
        labels = months["period"].astype(str)
        traces.append(Band(labels, months[f"{book}_low"], months[f"{book}_high"], f"{book} range", color))
        traces.append(Line(labels, months[f"{book}_mean"], f"{book} mean", color))
    caption = (
        f"Low and high are the {format_level(round(1 - result.confidence, 6))} and {level} quantiles. "
        "Cash flow at risk (CFaR) is the mean less the low."
    )
    periods = table[~is_monthly]
    styles = {
        (index, name): "total"
        for index, sampling in enumerate(periods["sampling"])
        for name, _, _ in BUDGET_COLUMNS
        if sampling != "quarterly"
    }
    rows: list[list[Block]] = [
        [Tiles(tiles)],
        [Chart("Cash flow by month", traces, y_label=CURRENCY, y_format=",.0f")],
        [
            Table(
                "budget",
                "Cash flow by quarter and year",
                periods,
                BUDGET_COLUMNS,
                caption,
                styles=styles,
                unit=CURRENCY,
            )
        ],
        [Table("budget", "Cash flow by month", months, BUDGET_COLUMNS, collapsed=True, unit=CURRENCY)],
        [Table("hedges", "Hedge ratios", result.hedges, HEDGE_COLUMNS, unit=CURRENCY)]
        if len(result.hedges)
        else [],
        _build_notes(result.notes),
    ]
    return Section("The hedged budget", rows)


def _build_position_table(rows: pd.DataFrame, title: str) -> Table:
    return Table("risk", title, rows, RISK_COLUMNS, rank_by="component_var", unit=CURRENCY)


def _build_notes(notes: tuple[str, ...]) -> list[Block]:
    return [Paragraphs("Notes", notes, headline=False)] if notes else []
