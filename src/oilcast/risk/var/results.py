"""The results of `oilcast risk` and of its backtest. Money is in the currency of `inputs`."""

import datetime as dt
from dataclasses import dataclass

import pandas as pd

from oilcast.results import Column, Result, Table

RISK_COLUMNS = (
    Column("name", "position"),
    Column("horizon", "days", "integer"),
    Column("var", "VaR", "money"),
    Column("es", "ES", "money"),
    Column("component_var", "component VaR", "money"),
    Column("stressed_var", "stressed VaR", "money"),
    Column("sampling_error", "sampling error", "money"),
    Column("scenario_pnl", "scenario P&L", "money"),
)
CRISIS_COLUMNS = (
    Column("crisis", "crisis"),
    Column("start", "from", "date"),
    Column("end", "to", "date"),
    Column("pnl", "P&L", "money"),
    Column("worst_date", "worst date", "date"),
    Column("worst_pnl", "worst P&L", "money"),
)
SCORE_COLUMNS = (
    Column("model", "method"),
    Column("exceeded_long", "VaR exceeded", "percent"),
    Column("exceeded_short", "opposite book", "percent"),
    Column("p_kupiec", "p Kupiec", "pvalue"),
    Column("p_christoffersen", "p Christoffersen", "pvalue"),
    Column("p_shortfall", "p shortfall", "pvalue"),
    Column("basel", "Basel light"),
    Column("crps", "CRPS", "money"),
    Column("tail_loss", "tail loss", "money"),
    Column("coverage_80", "80% range held", "percent"),
)
EXCEEDANCE_COLUMNS = (
    Column("target", "date", "date"),
    Column("var", "VaR", "money"),
    Column("es", "ES", "money"),
    Column("pnl", "P&L", "money"),
)


@dataclass(frozen=True)
class RiskResult(Result):
    """In `table`, a loss is positive; in `crises` and `scenario_pnl`, negative."""

    table: pd.DataFrame
    crises: pd.DataFrame
    origin: dt.date
    confidence: float

    def describe_tables(self) -> list[Table]:
        title = f"Value at risk (VaR) and expected shortfall (ES) at {100 * self.confidence:g}%"
        columns = [column for column in RISK_COLUMNS if column.name in self.table]
        return [
            Table("risk", title, self.table, columns, rank_by="component_var"),
            Table("crises", "Today's book under past crises", self.crises, CRISIS_COLUMNS),
        ]


@dataclass(frozen=True)
class BookBacktest(Result):
    """The side `long` is the book as it is held, and `short` is its opposite."""

    table: pd.DataFrame  # the book's P&L as a forecast table
    scores: pd.DataFrame  # a row for each method
    tests: pd.DataFrame  # `backtest_risk` for each method
    var: pd.DataFrame  # for each date: VaR, expected shortfall, P&L, and the benchmarks' VaR
    confidence: float

    @property
    def exceedances(self) -> pd.DataFrame:
        return self.var[self.var["exceeded"]].reset_index(drop=True)

    def describe_tables(self) -> list[Table]:
        first, targets, exceedances = self.table.iloc[0], self.var["target"], self.exceedances
        period = {"daily": "day", "weekly": "week", "monthly": "month"}[first["sampling"]]
        title = (
            f"Backtest of the book's {first['horizon']}-{period} VaR at {100 * self.confidence:g}%: "
            f"{len(targets):,} outcomes from {targets.iloc[0].date()} to {targets.iloc[-1].date()}"
        )
        counts = (
            f"Exceedances: {len(exceedances)}, against {len(targets) * (1 - self.confidence):.1f} expected"
        )
        return [
            Table("forecasts", "The P&L's forecasts", self.table, ()),
            Table("scores", title, self.scores, SCORE_COLUMNS),
            Table("tests", "Tests of each method", self.tests, ()),
            Table("var", "VaR by date", self.var, ()),
            Table("exceedances", counts, exceedances, EXCEEDANCE_COLUMNS, rank_by="pnl", max_rows=10),
        ]
