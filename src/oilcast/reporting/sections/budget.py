"""The sections on a book's budget, its collateral and the hedges to add."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from oilcast.reporting.charts import Band, Bars, Chart, Color, Line, Points, Trace
from oilcast.reporting.export import to_json
from oilcast.reporting.page import Action, Block, Section, Tile, Tiles
from oilcast.reporting.sections.comparison import AMOUNT_FORMAT, Frames, ResultComparison, describe_change
from oilcast.reporting.tables import format_level, format_rounded
from oilcast.results import Column, Table

type FlowVersion = tuple[str, str, Color, pd.DataFrame]  # a label, its columns' prefix, a colour, the months


def build_budget_section(view: ResultComparison) -> Section:
    budget, level = view.frames["budget"], format_level(getattr(view.result, "confidence", 0.95))
    total, months = budget.iloc[-1], budget[budget["sampling"] == "monthly"]
    tiles = [
        view.build_total_tile(
            label,
            "budget",
            f"hedged_{name}",
            f"{format_rounded(total[f'unhedged_{name}'])} without the hedges",
        )
        for name, label in (
            ("mean", "Expected cash flow"),
            ("low", f"Low case, exceeded with {level} probability"),
            ("cfar", "Cash flow at risk"),
        )
    ]
    title = (
        f"{months['period'].iloc[0]} to {months['period'].iloc[-1]}, with the hedges; payments are negative"
    )
    versions: list[FlowVersion] = [("unhedged", "unhedged", 1, months), ("hedged", "hedged", 0, months)]
    (table,) = view.build_table("budget", ["period"], ["hedged_mean", "hedged_low", "hedged_cfar"])
    if view.before_frames:
        before = view.before_frames["budget"].query("sampling == 'monthly'")
        versions = [("before", "hedged", "muted", before), ("after", "hedged", 0, months)]
        table = replace(table, columns=[column for column in table.columns if "unhedged" not in column.name])
    table, is_monthly = _mark_partial_periods(table, budget), budget["sampling"] == "monthly"
    blocks: list[list[Block]] = [
        [Tiles(tiles, title)],
        [_build_flow_chart(view, versions), *_build_coverage_charts(view)],
        [replace(table, title="Cash flow by quarter and year", rows=table.rows[~is_monthly])],
        [
            _mark_partial_periods(prices, budget)
            for prices in view.build_table("prices", ["period", "market"], ["hedged"])
        ],
        [
            replace(
                table,
                name="budget_months",
                title="Cash flow by month",
                rows=table.rows[is_monthly],
                collapsed=True,
            ),
            *view.build_table("coverage", ["month", "market"], ["coverage"], collapsed=True),
            *view.build_table("hedges", collapsed=True),
        ],
    ]
    return view.build_section(blocks)


def build_collateral_section(view: ResultComparison) -> Section:
    level, profile = format_level(getattr(view.result, "confidence", 0.95)), view.frames["profile"]

    def get_owed(frames: Frames) -> float:
        rows = frames["collateral"]
        return rows["shifted_collateral" if "shifted_collateral" in rows else "collateral"].iloc[-1]

    tiles = [
        view.build_tile("Owed now", get_owed),
        view.build_total_tile("Expected peak", "collateral", "peak_mean"),
        view.build_total_tile(f"Peak at {level}", "collateral", "peak_high", "the cash to have ready"),
    ]
    traces = [
        Line(profile["date"], profile["mean"], "expected"),
        Line(profile["date"], profile["high"], f"at {level}", 1),
    ]
    if view.before_frames:
        before = view.before_frames["profile"]
        traces.append(Line(before["date"], before["high"], f"before, at {level}", "muted", dashed=True))
    chart = view.build_chart("Collateral owed over time", traces)
    return view.build_section(
        [[Tiles(tiles)], [chart], view.build_table("collateral", ["counterparty"], ["peak_high"])]
    )


def build_hedge_section(view: ResultComparison) -> Section:
    summary, trades, frontier = (view.frames[name] for name in ("summary", "trades", "frontier"))
    before, after = summary.iloc[0], summary.iloc[1]
    tiles = [
        Tile(
            label,
            format_rounded(after[name]),
            view.currency,
            remark,
            describe_change(before[name], after[name]),
        )
        for name, label, remark in (
            ("worst_case", "Worst case", "the mean of the worst paths"),
            ("cfar", "Cash flow at risk", ""),
            ("peak_collateral", "Peak collateral", "the mean of the worst paths"),
        )
    ]
    tiles.append(Tile("Premium and costs", format_rounded(after["premium"] + after["cost"]), view.currency))
    records = [
        {name: value for name, value in row.items() if pd.notna(value)} for row in trades.to_dict("records")
    ]
    action = Action("Try these trades on the book", "tryTrades", to_json(records).decode())
    months = view.frames["budget"].query("sampling == 'monthly'")
    charts = [_build_flow_chart(view, [("before", "before", "muted", months), ("after", "after", 0, months)])]
    if len(frontier) > 1:
        traces: list[Trace] = [
            Line(frontier["outlay"], frontier["worst_case"], "cheapest trades"),
            Points([after["premium"] + after["cost"]], [after["worst_case"]], "this proposal", 1, 10),
        ]
        labels = f"premium and costs, {view.currency}", f"worst case, {view.currency}"
        charts.append(Chart("Cost against risk", traces, "", *labels, AMOUNT_FORMAT, AMOUNT_FORMAT))
    budgets = [
        _mark_partial_periods(table, table.rows) for table in view.build_table("budget", collapsed=True)
    ]
    return view.build_section(
        [
            [Tiles(tiles, "With the proposed trades")],
            view.build_table("trades"),
            [action] if records else [],
            charts,
            budgets,
        ]
    )


def build_hedge_backtest_section(view: ResultComparison) -> Section:
    replay = view.frames["replay"]
    traces = [
        Line(pd.to_datetime(rows["origin"]), rows["realised"] - rows["budget"], str(method), index)
        for index, (method, rows) in enumerate(replay.groupby("method", sort=False))
    ]
    title = "Realised cash flow less its budget, by the budget's date"
    chart = view.build_chart(title, traces, download=replay)
    return view.build_section([view.build_table("scores"), [chart]])


def _build_flow_chart(view: ResultComparison, versions: Sequence[FlowVersion]) -> Chart:
    traces: list[Trace] = []
    for label, prefix, color, rows in versions:
        traces.append(
            Band(rows["period"], rows[f"{prefix}_low"], rows[f"{prefix}_high"], f"{label} range", color)
        )
        traces.append(Line(rows["period"], rows[f"{prefix}_mean"], f"{label} mean", color))
    months = sorted({month for *_, rows in versions for month in rows["period"]})
    return view.build_chart("Cash flow by month", traces, categories=months)


def _mark_partial_periods(table: Table, budget: pd.DataFrame) -> Table:
    """A quarter or year of which the budget has only some months says how many."""
    partial = budget[budget["partial"]]
    suffixes = {
        row["period"]: f" ({row['months']} of {12 if row['sampling'] == 'yearly' else 3} months)"
        for row in partial.to_dict("records")
    }
    labels = table.rows["period"].map(lambda period: period + suffixes.get(period, ""))
    columns = [column for column in table.columns if column.name not in ("period", "partial")]
    return replace(
        table, rows=table.rows.assign(_period=labels), columns=[Column("_period", "period"), *columns]
    )


def _build_coverage_charts(view: ResultComparison) -> list[Chart]:
    traces: list[Trace] = []
    for index, (market, rows) in enumerate(
        view.frames["coverage"].dropna(subset="coverage").groupby("market")
    ):
        traces.append(Bars(rows["month"], rows["coverage"], str(market), index))
        if view.before_frames:
            before = view.before_frames["coverage"]
            before = before[before["market"] == market]
            traces.append(
                Line(before["month"], before["coverage"], f"{market} before", "ink", 1.5, dashed=True)
            )
    caption = "The hedged share of each month's exposure. Options count by their delta."
    months = sorted(set(view.frames["coverage"]["month"]))
    return [Chart("Hedge coverage", traces, caption, y_format=".0%", categories=months)] if traces else []
