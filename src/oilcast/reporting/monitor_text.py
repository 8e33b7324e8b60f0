"""The monitor's table and the daily job's summary, as text."""

import itertools
from collections.abc import Iterable
from operator import itemgetter

import pandas as pd


def format_checks(checks: pd.DataFrame) -> str:
    """A line for each check. Horizons of one task that lack data share a line."""
    rows = []
    get_key = itemgetter("status", "market", "sampling", "check")
    for (status, market, sampling, check), group in itertools.groupby(checks.to_dict("records"), get_key):
        results = list(group)
        if pd.isna(results[0]["horizon"]):
            details = [result["detail"] for result in results]
        elif status == "not enough data" and len(results) > 1:
            horizons = _format_ranges(result["horizon"] for result in results)
            details = [f"horizons {horizons}: {results[0]['detail']} at horizon {results[0]['horizon']}"]
        else:
            details = [f"horizon {result['horizon']}: {result['detail']}" for result in results]
        label = status.upper() if status == "alarm" else status
        rows += [(label, market, sampling, check, detail) for detail in details]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def summarize_issued_forecast(table: pd.DataFrame, ledger_line_count: int) -> list[str]:
    lines = [
        f"{market}: forecast from {rows['origin'].max().date()} by {', '.join(rows['model'].unique())}."
        for market, rows in table.groupby("market", sort=False)
    ]
    return [*lines, f"Added {ledger_line_count or 'no'} lines to the ledger."]


def _format_ranges(numbers: Iterable[int]) -> str:
    """[1, 3, 4, 5] gives '1, 3-5'."""
    groups = itertools.groupby(enumerate(numbers), lambda item: item[1] - item[0])
    runs = [[number for _, number in group] for _, group in groups]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
