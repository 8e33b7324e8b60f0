"""The screen on which `make run` ends."""

import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd

from oilcast.reporting.forecast_text import (
    format_range,
    label_targets,
    make_price_formatter,
    select_short_rows,
)
from oilcast.reporting.terminal import format_table

HORIZONS = {"daily": (1,), "monthly": (2, 12)}
WIDTH = 100


def format_summary(
    champions: pd.DataFrame,
    models: Sequence[str],
    forecasts: pd.DataFrame,
    notes: Sequence[str],
    next_commands: Mapping[str, str],
) -> str:
    markets = ", ".join(champions["market"])
    trained = f"Trained and backtested {len(models)} models on {markets}: {', '.join(models)}."
    winners = [
        _wrap_text(f"{market}: {model}; {reason}", "  ")
        for market, model, reason in champions[["market", "model", "reason"]].to_numpy()
    ]
    tables = []
    for _, rows in select_short_rows(forecasts.assign(past=False), HORIZONS).groupby("market", sort=False):
        format_price = make_price_formatter(rows.iloc[0])
        columns = {
            "market": rows["market"],
            "last": rows["last"].map(format_price),
            "target": label_targets(rows),
            "median": rows["q0.5"].map(format_price),
            "80% range": format_range(rows, "q0.1", "q0.9"),
            "unit": rows["unit"],
        }
        tables.append(pd.DataFrame(columns))
    width = max(map(len, next_commands))
    blocks = [
        [_wrap_text(trained)],
        ["Champions", *winners],
        ["Forecasts", format_table(pd.concat(tables)), *(_wrap_text(note, "  ") for note in notes)],
        ["Next", *(f"  {command:{width}}  # {purpose}" for command, purpose in next_commands.items())],
    ]
    return "\n\n".join(map("\n".join, blocks))


def _wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent * 2)
