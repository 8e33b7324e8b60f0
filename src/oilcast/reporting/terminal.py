"""Tables, comparisons and diagnostics as plain text."""

import datetime as dt
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from rich.cells import cell_len

from oilcast.evaluation.leaderboard import COMPARISON_KEY
from oilcast.forecasting.table import TARGET_LABELS
from oilcast.reporting.diagnostics import build_diagnostic_tables, list_findings
from oilcast.reporting.summaries import (
    summarize_leaderboard,
    summarize_partial_leaderboard,
    summarize_risk_backtest,
)
from oilcast.reporting.tables import (
    FormattedColumn,
    format_cells,
    format_count,
    format_horizon,
    format_values,
)
from oilcast.reporting.views import VIEWS, VIEWS_WITHOUT_UNIT, list_partial_columns
from oilcast.results import Result, Table

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
LEGEND = "vs: the share of a benchmark's loss that is saved. p: the corrected p-value of the difference."


def format_result(result: Result) -> str:
    tables = [table for table in result.describe_tables() if len(table.rows) and table.columns]
    return "\n\n".join([str(result.inputs), *map(render_table, tables)])


def render_table(table: Table) -> str:
    formatted = format_cells(table)
    title = f"{table.title}, in {table.unit}" if table.unit else table.title
    return "\n".join(filter(None, [title, _align_columns(formatted.columns), wrap_text(formatted.caption)]))


def format_table(rows: pd.DataFrame) -> str:
    """All rows and columns, each formatted by its type."""
    return _align_columns(
        [FormattedColumn("", str(name), format_values(values)) for name, values in rows.items()]
    )


def _align_columns(columns: Sequence[FormattedColumn]) -> str:
    """Names left and figures right. Rich's table takes 14 times as long, which `oilcast forecast` shows."""
    padded = []
    for column in columns:
        texts = [CONTROL_CHARACTERS.sub(" ", text) for text in (column.label, *column.cells)]
        width, pad = max(map(cell_len, texts)), str.rjust if column.is_numeric else str.ljust
        padded.append([pad(text, width + len(text) - cell_len(text)) for text in texts])
    return "\n".join("  ".join(["", *row]).rstrip() for row in zip(*padded, strict=True))


def format_comparison(table: pd.DataFrame, view: str, units: Mapping[str, str | None]) -> str:
    """A block for each task and horizon. `units` is by market."""
    blocks = []
    for _, rows in table.groupby(COMPARISON_KEY, sort=False):
        market, sampling, horizon = rows[COMPARISON_KEY].iloc[0]
        title = f"{market} {TARGET_LABELS[sampling]}, {format_horizon(sampling, horizon)}: "
        columns, sentences, best = VIEWS[view], [], rows.iloc[0]
        if view == "risk":
            title += format_count(best["outcomes"], "non-overlapping outcome")
            sentences = [summarize_risk_backtest(tests) for _, tests in rows.groupby("model", sort=False)]
        elif "period" in rows:
            title += f"{rows['first'].min()} to {rows['last'].max()}"
        else:
            title += f"{format_count(best['outcomes'], 'outcome')}, {best['first']} to {best['last']}"
            if pd.notna(best.get("ranked_by")):
                columns = list_partial_columns(rows) if view == "leaderboard" else columns
                sentences = summarize_partial_leaderboard(rows)
            elif view in ("leaderboard", "tests"):
                sentences = summarize_leaderboard(rows)
            elif view == "extremes":
                sentences = [f"The largest moves: {best['extreme_dates']}"]
        unit = "" if view in VIEWS_WITHOUT_UNIT else units.get(market) or ""
        text = render_table(Table(view, title, rows, columns, unit=unit, max_rows=None))
        blocks.append("\n".join([text, *map(wrap_text, sentences)]))
    return "\n\n".join([*blocks, LEGEND] if view == "leaderboard" else blocks)


def format_diagnostics(diagnostics_by_market: Mapping[str, Mapping[str, Any]]) -> str:
    blocks = []
    for market, diagnostics in diagnostics_by_market.items():
        title = f"{market}, {diagnostics['first']} to {diagnostics['last']}"
        blocks.append("\n".join([title, *map(wrap_text, list_findings(market, diagnostics))]))
        blocks += map(render_table, build_diagnostic_tables(diagnostics))
    return "\n\n".join(blocks)


def wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, initial_indent=indent, subsequent_indent=indent * 2, break_on_hyphens=False
    )


def format_data_age(data_ends: Mapping[str, dt.date], today: dt.date) -> str:
    """`data_ends` holds the date of each market's newest price."""
    ages = []
    for end in sorted(set(data_ends.values()), reverse=True):
        markets = ", ".join(name for name in data_ends if data_ends[name] == end)
        ages.append(f"{markets} ends on {end}, {format_count((today - end).days, 'day')} ago")
    return f"The data of {'; that of '.join(ages)}. `oilcast data fetch` gets the latest prices."
