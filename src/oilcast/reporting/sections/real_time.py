"""The report's section on the real-time backtest, in which spot prices are known only once released."""

import pandas as pd

from oilcast.evaluation.leaderboard import AlignedForecasts, iter_aligned_forecasts
from oilcast.evaluation.metrics import crps
from oilcast.reporting.page import Block, Section
from oilcast.reporting.plots import build_outcome_chart
from oilcast.reporting.tables import format_number
from oilcast.reporting.views import COVERAGE, MODEL
from oilcast.results import Column, Table

COLUMNS = [
    MODEL,
    Column("crps", "CRPS", "number"),
    Column("crps_skill_garch", "vs garch", "gain"),
    *COVERAGE,
    Column("same_day_crps", "CRPS with same-day spot", "number"),
]


def build_real_time_sections(
    table: pd.DataFrame, same_day: AlignedForecasts, model: str, unit: str
) -> list[Section]:
    """`table` holds the real-time forecasts, one day ahead, of `model` and the benchmark."""
    aligned = next(iter_aligned_forecasts(table), None)
    if aligned is None:
        return []
    rows = aligned.tables[model]
    scores = pd.DataFrame(aligned.compute_scores(slice(None), ["garch"], directions=False))
    references = [same_day.tables.get(name, same_day.shared[:0]) for name in aligned.tables]
    scores["same_day_crps"] = [
        pd.Series(crps(other[other["target"].isin(rows["target"])])).mean() for other in references
    ]
    mean_age = (rows["origin"] - rows["observed_date"]).dt.days.mean()
    introduction = (
        f"Free spot prices are published late: the newest was {mean_age:.1f} calendar days old on average. "
        f"This backtest hides every price until its release, so it shows what a user of that data got, over "
        f"{len(rows):,} forecasts of the next day from {scores['first'][0]} to {scores['last'][0]}. "
        f"{_describe_nowcast(rows, same_day.shared, unit)}"
    )
    blocks: list[list[Block]] = [
        [Table("real_time", "One day ahead, in real time", scores, COLUMNS, unit=unit)],
        [build_outcome_chart(rows, unit)],
    ]
    return [Section("The real-time record", blocks, introduction, aligned.key["market"], "daily")]


def _describe_nowcast(rows: pd.DataFrame, same_day_rows: pd.DataFrame, unit: str) -> str:
    """The errors are against the origin's spot price, as it was published later."""
    rows = rows[rows["last"] != rows["observed_price"]]
    spot = rows["origin"].map(same_day_rows.set_index("origin")["last"])
    if spot.isna().all():
        return "The data has no futures from which to nowcast the unpublished days."
    nowcast_error, stale_error = ((rows[name] - spot).abs().mean() for name in ("last", "observed_price"))
    return (
        f"The nowcast's mean absolute error was {format_number(nowcast_error, 2)} {unit} on "
        f"{spot.count():,} days, against {format_number(stale_error, 2)} for the last published price."
    )
