"""The screen on which `make run` ends."""

from collections.abc import Mapping, Sequence

import pandas as pd

from oilcast.reporting.forecast_text import (
    format_range,
    label_targets,
    make_price_formatter,
    select_short_rows,
)
from oilcast.reporting.terminal import format_table, wrap_text

HORIZONS = {"daily": (1,), "monthly": (2, 12)}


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
        wrap_text(f"{market}: {model}; {reason}", "  ")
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
        [wrap_text(trained)],
        ["Champions", *winners],
        ["Forecasts", format_table(pd.concat(tables)), *(wrap_text(note, "  ") for note in notes)],
        ["Next", *(f"  {command:{width}}  # {purpose}" for command, purpose in next_commands.items())],
    ]
    return "\n\n".join(map("\n".join, blocks))
