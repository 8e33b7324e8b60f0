"""The report's sections on a book of positions: its risk and its hedged budget."""

import pandas as pd

from oilcast.reporting.charts import Band, Bars, Chart, Line, Trace
from oilcast.reporting.page import Block, Paragraphs, Section, Table, Tile, Tiles
from oilcast.reporting.summaries import format_count
from oilcast.reporting.tables import Column, format_date, format_integer, format_level
from oilcast.risk.budget import BudgetResult
from oilcast.risk.var.portfolio import RiskResult

CURRENCY = "usd"
MAX_POSITION_ROWS = 20
RISK_COLUMNS: list[Column] = [
    ("name", "position", str),
    ("var", "VaR", format_integer),
    ("es", "ES", format_integer),
    ("component_var", "component VaR", format_integer),
    ("stressed_var", "stressed VaR", format_integer),
    ("scenario_pnl", "scenario P&L", format_integer),
]
BUDGET_COLUMNS: list[Column] = [
    ("period", "period", str),
    *(
        (f"{book}_{name}", label.format(book), format_integer)
        for book in ("unhedged", "hedged")
        for name, label in (("mean", "{} mean"), ("low", "low"), ("high", "high"), ("cfar", "CFaR"))
    ),
]
HEDGE_COLUMNS: list[Column] = [
    ("exposure", "exposure", str),
    ("hedge", "hedged with", str),
    ("current_ratio", "current ratio", "{:z.0%}".format),
    ("optimal_ratio", "optimal ratio", "{:z.0%}".format),
    ("correlation", "correlation", "{:z.2f}".format),
    ("unhedged_cfar", "unhedged CFaR", format_integer),
    ("residual_cfar", "CFaR at the optimum", format_integer),
]


def build_risk_section(result: RiskResult, source: str) -> Section:
    """`source` names the positions file."""
    level, tiles, tables = format_level(result.confidence), [], list[Block]()
    for horizon, rows in result.table.groupby("horizon"):
        total, days = rows.iloc[-1], format_count(int(horizon), "day")
        tiles.append(
            Tile(
                f"{level} VaR, {days}",
                format_integer(total["var"]),
                CURRENCY,
                f"expected shortfall {format_integer(total['es'])}",
            )
        )
        tables.append(_build_position_table(rows, f"Risk by position, {days}"))
    if pd.notna(total["stressed_var"]):
        tiles.append(Tile(f"Stressed VaR, {days}", format_integer(total["stressed_var"]), CURRENCY))
    if "scenario_pnl" in total:
        tiles.append(Tile("Profit under the scenario", format_integer(total["scenario_pnl"]), CURRENCY))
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
        Tile(f"{label}, {book}", format_integer(total[f"{book}_{name}"]), CURRENCY)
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
        [Table("Cash flow by quarter and year", periods, BUDGET_COLUMNS, caption, styles, unit=CURRENCY)],
        [Table("Cash flow by month", months, BUDGET_COLUMNS, collapsed=True, unit=CURRENCY)],
        [Table("Hedge ratios", result.hedges, HEDGE_COLUMNS, unit=CURRENCY)] if len(result.hedges) else [],
        _build_notes(result.notes),
    ]
    return Section("The hedged budget", rows)


def _build_position_table(rows: pd.DataFrame, title: str) -> Table:
    """The last row is the total. A large book shows its largest components; the download has all."""
    positions, caption = rows.iloc[:-1], "Components add up to the total VaR."
    if len(positions) > MAX_POSITION_ROWS:
        caption = f"The {MAX_POSITION_ROWS} largest components of {len(positions):,}. The CSV file has all."
        positions = positions.loc[positions["component_var"].abs().nlargest(MAX_POSITION_ROWS).index]
    styles = {(len(positions), name): "total" for name, _, _ in RISK_COLUMNS}
    shown = pd.concat([positions, rows.iloc[-1:]])
    return Table(title, shown, RISK_COLUMNS, caption, styles, unit=CURRENCY, download=rows)


def _build_notes(notes: tuple[str, ...]) -> list[Block]:
    return [Paragraphs("Notes", notes, headline=False)] if notes else []
