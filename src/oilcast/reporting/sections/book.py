"""The sections on a book's value, P&L and risk."""

from dataclasses import replace
from functools import partial

import pandas as pd

from oilcast.reporting.charts import Bars, Chart, Color, Line, Points, Trace
from oilcast.reporting.page import Section, Tiles
from oilcast.reporting.sections.comparison import AMOUNT_FORMAT, Frames, ResultComparison
from oilcast.reporting.tables import format_count, format_date, format_level, format_rounded

PHYSICAL_INSTRUMENTS = ("physical", "spot")
MAX_BARS = 8


def build_value_section(view: ResultComparison) -> Section:
    delta_unit = view.frames["value"]["unit"].iloc[-1] or "bbl"
    tiles = [
        view.build_total_tile("Value of the whole book", "value", "value", "at the curve, discounted"),
        view.build_total_tile("Net delta", "value", "delta", "positive gains when prices rise", delta_unit),
        view.build_total_tile("Vega", "value", "vega", "for one point of volatility"),
        view.build_total_tile("Theta", "value", "theta", "for one day"),
    ]
    if view.frames["positions"]["instrument"].isin(PHYSICAL_INSTRUMENTS).any():
        tiles.insert(0, view.build_tile("Value of the hedges", _sum_hedge_values, "without physical volumes"))
    charts = [
        Chart(
            "Delta by month",
            [
                Bars(rows["month"], rows["delta"], str(market), index)
                for index, (market, rows) in enumerate(deltas.groupby("market"))
            ],
            y_label=str(unit),
            y_format=AMOUNT_FORMAT,
            is_stacked=True,
            categories=sorted(set(deltas["month"]), key=lambda month: (month != "spot", month)),
        )
        for unit, deltas in view.frames.get("deltas", pd.DataFrame(columns=["unit"])).groupby("unit")
    ]
    rows = [
        [Tiles(tiles)],
        view.build_table("value", ["name"], ["value", "delta"]),
        [*charts, *view.build_table("counterparties", ["counterparty"], ["value"])],
        view.build_table("deltas", ["market", "month"], ["delta"], collapsed=True),
    ]
    return view.build_section(rows)


def _sum_hedge_values(frames: Frames) -> float:
    is_physical = frames["positions"]["instrument"].isin(PHYSICAL_INSTRUMENTS).to_numpy()
    return frames["value"]["value"].iloc[:-1][~is_physical].sum()


def build_pnl_section(view: ResultComparison) -> Section:
    table = view.tables["pnl"]
    days, total = table.rows.iloc[:-1], table.rows.iloc[-1]
    causes = {
        label: total[name]
        for name, label, kind in table.columns
        if kind == "money" and name not in ("value", "change") and total[name]
    }
    tiles = [
        view.build_total_tile(table.title, "pnl", "change"),
        view.build_total_tile("Value at the end", "pnl", "value"),
        view.build_total_tile("Unexplained", "pnl", "unexplained"),
    ]
    charts = []
    if causes:
        charts.append(
            view.build_chart("By cause", [Bars(list(causes), list(causes.values()), horizontal=True)])
        )
    if len(days) > 1:
        charts.append(view.build_chart("By day", [Bars(pd.to_datetime(days["date"]), days["change"])]))
    return view.build_section([[Tiles(tiles)], charts, view.build_table("positions")])


def build_risk_section(view: ResultComparison) -> Section:
    risk, level = view.frames["risk"], format_level(getattr(view.result, "confidence", 0.99))
    horizons = list(risk["horizon"].unique())

    def get_total(name: str, horizon: int, frames: Frames) -> float:
        rows = frames["risk"]
        return rows[name][rows["horizon"] == horizon].iloc[-1] if name in rows else float("nan")

    tiles = [
        view.build_tile(
            f"{level} VaR, {format_count(horizon, 'day')}",
            partial(get_total, "var", horizon),
            f"expected shortfall {format_rounded(get_total('es', horizon, view.frames))}",
        )
        for horizon in horizons
    ]
    for name, label in (
        ("stressed_var", f"Stressed VaR, {format_count(horizons[-1], 'day')}"),
        ("scenario_pnl", "P&L under the scenario"),
    ):
        if pd.notna(get_total(name, horizons[-1], view.frames)):
            tiles.append(view.build_tile(label, partial(get_total, name, horizons[-1])))
    tables = [
        replace(
            table,
            name=f"risk_{horizon}",
            title=f"Risk by position, {format_count(horizon, 'day')}",
            rows=table.rows[table.rows["horizon"] == horizon],
            columns=[column for column in table.columns if column.name != "horizon"],
            rank_by="component_var",
            collapsed=horizon != horizons[0],
        )
        for table in view.build_table("risk", ["name", "horizon"], ["var"])
        for horizon in horizons
    ]
    components = risk[risk["horizon"] == horizons[0]].iloc[:-1].groupby("name")["component_var"].sum()
    components = components.sort_values(key=abs, ascending=False).head(MAX_BARS)
    bars = Bars(components.index, components, horizontal=True)
    chart = view.build_chart("The largest components of VaR", [bars])
    crises = view.build_table("crises", ["crisis"], ["pnl", "worst_pnl"])
    return view.build_section(
        [[Tiles(tiles)], [chart, *_build_crisis_charts(view)], crises, *([table] for table in tables)]
    )


def _build_crisis_charts(view: ResultComparison) -> list[Chart]:
    versions: list[tuple[str, Color, Frames]] = [
        ("before", "muted", view.before_frames),
        ("after" if view.before_frames else "", 0, view.frames),
    ]
    traces = [
        Bars(rows["crisis"], rows["pnl"], label, color, horizontal=True)
        for label, color, frames in versions
        if frames and len(rows := frames["crises"].dropna(subset="pnl"))
    ]
    return [view.build_chart("P&L in past crises", traces)] if traces else []


def build_risk_backtest_section(view: ResultComparison) -> Section:
    rows = view.frames["var"]
    exceeded = rows[rows["exceeded"]]
    traces: list[Trace] = [
        Points(rows["target"], rows["pnl"], "P&L", "muted", size=3),
        Line(rows["target"], -rows["var"], "VaR", width=1.5),
        Points(exceeded["target"], exceeded["pnl"], "exceedance", "alarm"),
    ]
    title = f"Daily P&L against VaR, from {format_date(rows['target'].iloc[0])}"
    chart = view.build_chart(title, traces, download=rows)
    return view.build_section([[chart], view.build_table("scores")])


def build_limits_section(view: ResultComparison) -> Section:
    rows = view.frames["limits"]
    if rows.empty:
        return Section(
            "", [], "No limit applies to this book. Limits are set under book.limits in params.yaml."
        )
    styles = {
        (index, "status"): "bad" if is_bad else "good" for index, is_bad in enumerate(rows["is_breached"])
    }
    title = f"{rows['is_breached'].sum() or 'None'} of {format_count(len(rows), 'limit')} breached"
    (table,) = view.build_table("limits", ["limit", "subject"], ["used"])
    columns = sorted(table.columns, key=lambda column: column.name in ("subject", "month"))  # figures first
    return view.build_section([[replace(table, title=title, columns=columns, styles=styles)]])


def build_history_section(view: ResultComparison) -> Section:
    rows = next(iter(view.frames.values())).sort_values("date")
    charts = [
        view.build_chart(label, [Line(rows["date"], rows[name])])
        for name, label in (("value", "Value"), ("var", "99% VaR, 1 day"))
    ]
    return view.build_section([charts if len(rows) > 1 else []])
