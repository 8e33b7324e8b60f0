"""The report's first screen: today's price, the fan, what changed, why, and the strip of averages."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from oilcast.evaluation.distribution import compute_probability_below
from oilcast.evaluation.risk_backtests import SIDES
from oilcast.forecasting.table import HORIZONS, QUANTILE_COLUMNS, TARGET_LABELS
from oilcast.markets.periods import SAMPLINGS
from oilcast.markets.units import format_price, get_decimals
from oilcast.reporting.page import Block, Notes, Paragraphs, Section, Tile, Tiles, render_stack
from oilcast.reporting.plots import build_fan_chart
from oilcast.reporting.tables import UNKNOWN_UNIT, format_count, format_date, format_horizon
from oilcast.results import Column, Table

STRIP_TITLES = {"monthly": "Months", "quarterly": "Quarters", "yearly": "Years"}
BASELINE_COLUMNS = [
    *("sampling", "model", "version", "origin", "target", "horizon", "last", "q0.1", "q0.5", "q0.9")
]
SUMMARY_COLUMNS = [
    *("market", "sampling", "model", "version", "scenario", "origin", "target", "horizon", "period"),
    *("known_days", "period_days", "observed_date", "observed_price", "last", "nowcast_error"),
    *("mean", "curve", "q0.025", "q0.1", "q0.5", "q0.9", "q0.975"),
    *("var_long", "es_long", "var_short", "es_short"),
]


@dataclass(frozen=True, eq=False)
class Outlook:
    """One market's forecast from one origin."""

    forecasts: pd.DataFrame  # the live table, with every sampling
    prices: pd.Series  # published prices, followed by the nowcast up to the origin
    unit: str | None
    captions: Mapping[str, str]  # by sampling: which model made the forecast, and why that one
    warnings: Sequence[str]
    leaderboard: pd.DataFrame
    explanation: pd.DataFrame | None
    baseline: pd.DataFrame  # the previous forecast, or the one without the scenario; may be empty
    real_time_coverage: float | None  # of the next day's 80% range, with spot known only as released
    as_of: dt.date | None

    @property
    def scenario(self) -> str:
        return self.forecasts["scenario"].iloc[0] if "scenario" in self.forecasts else ""

    @property
    def unit_label(self) -> str:
        return self.unit or UNKNOWN_UNIT

    @cached_property
    def summary(self) -> pd.DataFrame:
        """With columns of text for the ranges and the targets."""
        rows = summarize_forecasts(self.forecasts)
        ranges = {
            f"_range_{width}": rows[low].map(self.format_price) + " to " + rows[high].map(self.format_price)
            for width, low, high in ((80, "q0.1", "q0.9"), (95, "q0.025", "q0.975"))
        }
        labels = map(_label_target, rows[["sampling", "target", "period"]].to_dict("records"))
        return rows.assign(**ranges, _label=list(labels))

    def format_price(self, price: float) -> str:
        return format_price(price, self.unit, with_unit=False)

    def format_change(self, change: float) -> str:
        return f"{change:+z,.{get_decimals(self.unit)}f}"

    def build_sections(self) -> list[Section]:
        market, present = self.forecasts["market"].iloc[0], set(self.forecasts["sampling"])
        samplings = [sampling for sampling in SAMPLINGS if sampling in present]
        panel = render_stack([self._build_changes(samplings[0]), *self._build_explanation()])
        lines = [f"Forecasts are conditional on the scenario {self.scenario}."] if self.scenario else []
        lines += self.warnings
        warnings: list[Block] = [Notes(lines)] if lines else []
        sections = []
        for sampling in samplings:
            rows = self.forecasts[self.forecasts["sampling"] == sampling]
            fan = build_fan_chart(rows, self.prices, self.unit, self.captions[sampling])
            blocks = [warnings, [self._build_tiles(sampling)], [fan, panel]]
            sections.append(Section("", blocks, "", market, sampling))
        strip = [self._build_strip(sampling) for sampling in STRIP_TITLES if sampling in present]
        sections.append(Section("", [strip], market=market))
        sections += [Section("", [[self._build_horizon_table(name)]], "", market, name) for name in samplings]
        inputs = [f"as of {self.as_of}" if self.as_of else "", self.scenario and f"scenario {self.scenario}"]
        return [replace(section, inputs=", ".join(filter(None, inputs))) for section in sections]

    def _select_rows(self, sampling: str) -> pd.DataFrame:
        return self.summary[self.summary["sampling"] == sampling]

    def _build_tiles(self, sampling: str) -> Tiles:
        rows, unit = self._select_rows(sampling), self.unit or ""
        first_row = rows.iloc[0]
        # A partly known average has little uncertainty left, so the first whole period leads.
        is_partial = first_row["known_days"] > 0 and len(rows) > 1
        row = rows.iloc[1] if is_partial else first_row
        observed_date, origin = format_date(row["observed_date"]), format_date(row["origin"])
        change = self.format_change(row["last"] - row["observed_price"])
        if self.scenario and row["last"] != self.forecasts["baseline_last"].iloc[0]:
            current = Tile(
                f"Under {self.scenario}", self.format_price(row["last"]), unit, f"{change} from published"
            )
        elif origin != observed_date:
            remark = f"{change}, standard error {self.format_price(row['nowcast_error'])}"
            current = Tile(f"Nowcast, {origin}", self.format_price(row["last"]), unit, remark)
        else:
            current = Tile("Nowcast", "none", "", "no newer price in the data")
        target = row["_label"]
        tiles = [
            Tile(f"Last published, {observed_date}", self.format_price(row["observed_price"]), unit),
            current,
            Tile(
                f"Median, {target}",
                self.format_price(row["q0.5"]),
                unit,
                f"{row['probability_up']:.0%} probability of a rise",
            ),
            Tile(f"80% range, {target}", row["_range_80"], unit, self._describe_coverage(row)),
            Tile(
                "99% VaR, long and short",
                " and ".join(self.format_price(row[f"var_{side}"]) for side in SIDES),
                unit,
                "expected shortfall " + " and ".join(self.format_price(row[f"es_{side}"]) for side in SIDES),
            ),
        ]
        if is_partial:
            median, known = self.format_price(first_row["q0.5"]), _describe_known_days(first_row)
            tiles.append(Tile(f"Median, {first_row['_label']}", median, unit, known))
        return Tiles(tiles, target="" if self.as_of else format_date(first_row["target"]))

    def _describe_coverage(self, row: pd.Series) -> str:
        if self.leaderboard.empty or self.scenario:
            return ""
        if self.real_time_coverage is not None and row["sampling"] == "daily":
            return f"held {self.real_time_coverage:.1%} of outcomes in real time"
        key = ["sampling", "horizon", "model"]
        scores = self.leaderboard[(self.leaderboard[key] == row[key]).all(axis=1)]
        outcomes = "backtest outcomes" if self.real_time_coverage is None else "outcomes with same-day spot"
        return f"held {scores['coverage_80'].iloc[0]:.1%} of {outcomes}" if len(scores) else ""

    def _build_changes(self, sampling: str) -> Block:
        title = "What the scenario changes" if self.scenario else "What changed since the last forecast"
        if self.baseline.empty:
            return Paragraphs(title, ["The ledger has no earlier forecast of this market."], headline=False)
        before, now = (
            frame[BASELINE_COLUMNS].to_dict("records") for frame in (self.baseline, self.forecasts)
        )
        rows = [("price at the origin", before[0]["last"], now[0]["last"])]
        widths = [
            row["q0.9"] - row["q0.1"]
            for row in (*before, *now)
            if (row["sampling"], row["horizon"]) == (sampling, 1)
        ]
        if len(widths) == 2:
            rows.append((f"80% width, {format_horizon(sampling, 1)}", widths[0], widths[1]))
        medians = {row["target"]: row["q0.5"] for row in before if row["sampling"] == "monthly"}
        months = [
            (f"median, {row['target']:%b %Y} average", medians[row["target"]], row["q0.5"])
            for row in now
            if row["sampling"] == "monthly" and row["horizon"] <= 12 and row["target"] in medians
        ]
        rows += months[:2] + months[2:][-1:]
        table = pd.DataFrame(rows, columns=["figure", "before", "now"])
        labels = (
            ["without", "with"]
            if self.scenario
            else [format_date(row["origin"]) for row in (before[0], now[0])]
        )
        columns = [
            Column("figure", "figure"),
            Column("before", labels[0], self.format_price),
            Column("now", labels[1], self.format_price),
            Column("change", "change", self.format_change),
        ]
        models = [_describe_version(records[0]) for records in (before, now)]
        caption = f"The model changed from {models[0]} to {models[1]}." if models[0] != models[1] else ""
        table["change"] = table["now"] - table["before"]
        return Table("changes", title, table, columns, caption, unit=self.unit_label, compact=True)

    def _build_explanation(self) -> list[Block]:
        if self.explanation is None:
            return []
        table = pd.DataFrame(index=pd.Index(self.explanation["cause"].unique(), name="cause"))
        columns = [Column("cause", "cause")]
        targets = []
        for _, rows in self.explanation.groupby(["sampling", "horizon"], sort=False):
            targets.append(_label_target(rows.iloc[0]))
            for name, label in (("median", "median"), ("width_80", "width")):
                table[f"{name} {targets[-1]}"] = rows.set_index("cause")[name]
                columns.append(Column(f"_{name} {targets[-1]}", f"{label}\n{targets[-1]}"))
        # The first row and the total are levels; the causes between them are changes.
        table = table.loc[[*table.index.drop("total"), "total"]].fillna(0)
        texts = table.map(self.format_change)
        texts.iloc[[0, -1]] = table.iloc[[0, -1]].map(self.format_price)
        has_effect = (table.round(get_decimals(self.unit)) != 0).any(axis=1)
        rows = table.join(texts.add_prefix("_"))[has_effect].reset_index()
        title = "What sets the median and 80% width"
        caption = "The first row has long-run volatility. Each cause adds to it."
        return [Table("causes", title, rows, columns, caption, unit=self.unit_label, compact=True)]

    def _build_strip(self, sampling: str) -> Table:
        rows = self._select_rows(sampling)
        columns = [
            Column("_label", "average of"),
            Column("q0.5", "median", self.format_price),
            Column("_range_80", "80% range"),
            Column("mean", "mean", self.format_price),
            Column("curve", "curve", self.format_price),
        ]
        first_row = rows.iloc[0]
        caption = (
            f"{first_row['period']}: {_describe_known_days(first_row)}." if first_row["known_days"] else ""
        )
        return Table(
            sampling, STRIP_TITLES[sampling], rows, columns, caption, unit=self.unit_label, compact=True
        )

    def _build_horizon_table(self, sampling: str) -> Table:
        rows = self._select_rows(sampling)
        rows = rows[rows["horizon"].isin([2, *HORIZONS[sampling]])]
        columns = [
            Column("horizon", "ahead", partial(format_count, noun="trading day"))
            if sampling == "daily"
            else Column("period", "period"),
            Column("target", "target", "date"),
            Column("q0.5", "median", self.format_price),
            Column("_range_80", "80% range"),
            Column("_range_95", "95% range"),
            Column("probability_up", "rise", "{:.0%}".format),
            *(
                Column(f"{name}_{side}", f"{label} {side}", self.format_price)
                for side in SIDES
                for name, label in (("var", "VaR"), ("es", "ES"))
            ),
        ]
        reference = "the price at the origin" if sampling == "daily" else "the expected average"
        caption = (
            f"“rise” is the probability of ending above the price at the origin. VaR and expected "
            f"shortfall (ES) are losses at 99%, from {reference}."
        )
        title = f"Ranges and risk of the {TARGET_LABELS[sampling]}"
        return Table(sampling, title, rows, columns, caption, unit=self.unit_label)


def summarize_forecasts(table: pd.DataFrame) -> pd.DataFrame:
    """A live table with five quantiles in place of all, and the probability of a rise."""
    summary = table[[name for name in SUMMARY_COLUMNS if name in table]]
    return summary.assign(probability_up=1 - compute_probability_below(table, table["last"]))


def build_forecast_sheets(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A summary sheet for each sampling of a live table, and one with every quantile."""
    summary = summarize_forecasts(table).assign(unit=table["unit"])
    sheets = {str(sampling): rows for sampling, rows in summary.groupby("sampling", sort=False)}
    key = [name for name in ("market", "sampling", "origin", "target", "unit", "scenario") if name in table]
    return sheets | {"quantiles": table[[*key, *QUANTILE_COLUMNS]]}


def _label_target(row: pd.Series | Mapping[Any, Any]) -> str:
    """The live table's `period`, shortened for a narrow column."""
    target = row["target"]
    labels = {
        "daily": f"{target.day} {target:%b}",
        "weekly": f"week to {target.day} {target:%b}",
        "monthly": f"{target:%b %Y}",
    }
    return labels.get(row["sampling"], row["period"])


def _describe_known_days(row: pd.Series) -> str:
    return f"{row['known_days']:.0f} of {row['period_days']:.0f} days known"


def _describe_version(row: Mapping[Any, Any]) -> str:
    return row["model"] + (f" version {row['version']:.0f}" if pd.notna(row["version"]) else "")
