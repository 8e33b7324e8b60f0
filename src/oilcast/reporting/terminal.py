"""Tables, comparisons and diagnostics as plain text."""

import datetime as dt
import re
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

from oilcast.evaluation.leaderboard import COMPARISON_KEY
from oilcast.forecasting.table import TARGET_LABELS
from oilcast.reporting.diagnostics import build_diagnostic_tables, list_findings
from oilcast.reporting.summaries import (
    format_count,
    summarize_leaderboard,
    summarize_partial_leaderboard,
    summarize_risk_backtest,
)
from oilcast.reporting.tables import (
    VIEWS,
    format_columns,
    format_horizon,
    format_integer,
    format_share,
    format_values,
    is_numeric_text,
    list_partial_columns,
)
from oilcast.results import Result

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
LEGEND = "vs: the share of a benchmark's loss that is saved. p: the corrected p-value of the difference."


def format_result(result: Result) -> str:
    formatters = {"money": format_integer, "quantity": format_integer, "percent": format_share}
    blocks = [str(result.inputs)]
    for table in result.describe_tables():
        if len(table.rows) and table.columns:
            columns = [(name, label, formatters.get(kind)) for name, label, kind in table.columns]
            blocks.append(f"{table.title}\n{format_table(format_columns(table.rows, columns))}")
    return "\n\n".join(blocks)


def format_comparison(table: pd.DataFrame, view: str, units: Mapping[str, str | None]) -> str:
    """A block for each task and horizon. `units` is by market."""
    blocks = []
    for (market, sampling, horizon), rows in table.groupby(COMPARISON_KEY, sort=False):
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
        if units.get(market) and view not in ("tests", "direction", "volatility", "risk"):
            title += f", in {units[market]}"
        blocks.append(
            "\n".join([title, format_table(format_columns(rows, columns)), *map(_wrap_sentence, sentences)])
        )
    return "\n\n".join([*blocks, LEGEND] if view == "leaderboard" else blocks)


def format_diagnostics(diagnostics_by_market: Mapping[str, Mapping[str, Any]]) -> str:
    blocks = []
    for market, diagnostics in diagnostics_by_market.items():
        title = f"{market}, {diagnostics['first']} to {diagnostics['last']}"
        blocks.append("\n".join([title, *map(_wrap_sentence, list_findings(market, diagnostics))]))
        blocks += [
            f"{title}\n{format_table(format_columns(rows, columns))}"
            for title, (rows, columns) in build_diagnostic_tables(diagnostics).items()
        ]
    return "\n\n".join(blocks)


def _wrap_sentence(sentence: str) -> str:
    return textwrap.fill(sentence, 100, break_on_hyphens=False)


def format_table(table: pd.DataFrame) -> str:
    """Plain text, with names aligned left and figures right. No row is wrapped, and no cell is markup.

    Text cells are shown as they are. Numbers get one precision for each column, and dates are ISO dates.
    """
    columns = []
    for label, values in table.items():
        cells = format_values(values)
        is_numeric = is_numeric_text(cells)
        texts = [CONTROL_CHARACTERS.sub(" ", text) for text in (str(label), *cells)]
        widths = np.array([len(text) if text.isascii() else cell_len(text) for text in texts])
        paddings = (" " * count for count in widths.max() - widths)
        columns.append(
            [
                padding + text if is_numeric else text + padding
                for text, padding in zip(texts, paddings, strict=True)
            ]
        )
    return "\n".join("  ".join(["", *row]).rstrip() for row in zip(*columns, strict=True))


def format_data_age(data_ends: Mapping[str, dt.date], today: dt.date) -> str:
    """`data_ends` holds the date of each market's newest price."""
    ages = []
    for end in sorted(set(data_ends.values()), reverse=True):
        markets = ", ".join(name for name in data_ends if data_ends[name] == end)
        ages.append(f"{markets} ends on {end}, {format_count((today - end).days, 'day')} ago")
    return f"The data of {'; that of '.join(ages)}. `oilcast data fetch` gets the latest prices."
