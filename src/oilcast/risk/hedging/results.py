"""The results of `oilcast hedge` and of its backtest."""

import datetime as dt
from dataclasses import dataclass

import pandas as pd

from oilcast.results import Column, Result, Table
from oilcast.risk.book.position import Position
from oilcast.risk.cash_flows import describe_budget
from oilcast.risk.coverage import describe_coverage


@dataclass(frozen=True, kw_only=True)
class HedgeResult(Result):
    """`table` has the trades as the rows of a positions file. All figures are from the budget's paths."""

    table: pd.DataFrame
    positions: tuple[Position, ...]
    summary: pd.DataFrame
    budget: pd.DataFrame
    coverage: pd.DataFrame
    frontier: pd.DataFrame
    origin: dt.date
    confidence: float
    mean: str

    def describe_tables(self) -> list[Table]:
        trade_columns = [
            *(Column(name, name) for name in ("market", "instrument", "start", "end")),
            Column("quantity", "quantity a month", "quantity"),
            Column("unit", "unit"),
            *(Column(name, name, "price") for name in ("strike", "floor", "ceiling", "premium")),
        ]
        labels = {"mean": "mean", "low": "low", "cfar": "CFaR", "es": "shortfall", "worst_case": "worst case"}
        labels |= {"premium": "premium", "cost": "costs", "peak_collateral": "peak collateral"}
        summary_columns = [Column("book", "book"), *(Column(*pair, "money") for pair in labels.items())]
        tail = f"{100 * (1 - self.confidence):g}%"
        summary_caption = (
            f"The worst case is the mean of the worst {tail} of paths, as is the peak collateral. The "
            "shortfall is the mean less the worst case. The trades were chosen on other paths."
        )
        frontier_columns = [
            Column("outlay", "premium and costs", "money"),
            *(Column(name, labels[name], "money") for name in ("mean", "es", "worst_case")),
            Column("coverage", "coverage", "percent"),
        ]
        frontier_caption = "The cheapest trades for each level of risk, before rounding to lots."
        return [
            Table(
                "trades", "Trades to add", self.table, trade_columns, "Prices are in dollars.", max_rows=None
            ),
            Table("summary", "Total cash flow", self.summary, summary_columns, summary_caption),
            describe_budget(self.budget, self.confidence, self.mean, ("before", "after")),
            describe_coverage(self.coverage),
            Table("frontier", "Cost against risk", self.frontier, frontier_columns, frontier_caption),
        ]


@dataclass(frozen=True, kw_only=True)
class HedgeBacktest(Result):
    """`table` has a row for each origin and method. `budget` and `realised` are twelve months' cash flows."""

    table: pd.DataFrame
    scores: pd.DataFrame
    confidence: float

    def describe_tables(self) -> list[Table]:
        columns = [
            Column("method", "method"),
            Column("rms_error", "budget error", "money"),
            Column("error_ratio", "over unhedged", "ratio"),
            Column("worst_error", "worst year", "money"),
            Column("worst_origin", "from", "date"),
            Column("premium", "mean premium", "money"),
            Column("peak_collateral", "peak collateral", "money"),
            Column("range_held", f"{200 * self.confidence - 100:g}% range held", "percent"),
        ]
        origins = self.table["origin"].drop_duplicates()
        title = f"The 12 months after each quarter's end, {origins.min():%Y-%m} to {origins.max():%Y-%m}"
        caption = (
            "An error is the realised cash flow less its budget; the budget error is their root mean square."
        )
        return [
            Table("replay", "Replay", self.table, ()),
            Table("scores", title, self.scores, columns, caption),
        ]
