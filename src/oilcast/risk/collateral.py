"""The collateral that counterparties can call: a position's negative value, beyond their thresholds."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oilcast.notes import Note
from oilcast.results import Column, Result, Table
from oilcast.risk.book.position import TOTAL_NAME
from oilcast.risk.cash_flows import summarize_paths
from oilcast.risk.notes import format_names
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import Legs, MarketState, Shifts, get_inputs, value_legs
from oilcast.risk.valuation.options import price_option
from oilcast.risk.valuation.pricing import LegInputs, advance_inputs
from oilcast.runtime.console import track_progress

EXCHANGE, UNNAMED = "exchange", "(none)"  # for futures, and for other rows, that name no counterparty
PATH_COUNT = 2**12
KNOT_COUNT = 65  # options are interpolated between this many prices of their underlying


@dataclass(frozen=True, eq=False)
class Accounts:
    """The legs that need collateral, netted by counterparty."""

    legs: Legs
    names: list[str]
    indices: np.ndarray  # of each leg's counterparty
    thresholds: np.ndarray  # in the result's currency

    @classmethod
    def from_legs(cls, legs: Legs, thresholds: Mapping[str, float]) -> Accounts:
        """Names are compared without regard to case."""
        is_derivative = np.array([p.instrument not in ("spot", "physical") for p in legs.positions], bool)
        legs = legs.select(is_derivative[legs.position_indices])
        labels = [
            p.counterparty or (EXCHANGE if p.instrument == "future" else UNNAMED) for p in legs.positions
        ]
        spellings = {label.casefold(): label for label in sorted(labels)}
        keys = np.array([label.casefold() for label in labels], str)[legs.position_indices]
        keys, indices = np.unique(keys, return_inverse=True)
        amounts = {name.casefold(): amount for name, amount in thresholds.items()}
        return cls(
            legs, [spellings[key] for key in keys], indices, np.array([amounts.get(key, 0.0) for key in keys])
        )

    def select_open(self, date: np.datetime64) -> Accounts:
        is_open = self.legs.payment_dates >= date
        return replace(self, legs=self.legs.select(is_open), indices=self.indices[is_open])

    def compute_values(self, state: MarketState) -> np.ndarray:
        accounts = self.select_open(state.date)
        values = value_legs(accounts.legs, get_inputs(accounts.legs, state)).value
        return np.bincount(accounts.indices, values, len(self.names)).astype(float)

    def compute_owed(self, values: np.ndarray) -> np.ndarray:
        """From values whose first axis runs over the counterparties."""
        return np.maximum(-values.T - self.thresholds, 0).T


@dataclass(frozen=True, kw_only=True)
class CollateralResult(Result):
    """`peak_high` is the quantile at `confidence` of each path's peak, and `peak_tail` the mean above it."""

    table: pd.DataFrame
    profile: pd.DataFrame
    origin: dt.date
    confidence: float

    def describe_tables(self) -> list[Table]:
        level = f"{100 * self.confidence:g}%"
        money = {"threshold": "threshold", "value": "value", "collateral": "owed now"}
        money |= {"shifted_collateral": "owed after shift"} if "shifted_collateral" in self.table else {}
        money |= {"peak_mean": "mean peak", "peak_high": f"{level} peak", "peak_tail": "mean above it"}
        columns = [
            Column("counterparty", "counterparty"),
            *(Column(*pair, "money") for pair in money.items()),
        ]
        columns.append(Column("call_probability", "probability of a call", "percent"))
        caption = "A call is any collateral above what is owed now. The total's peak is that of the sum."
        return [
            Table("collateral", "Collateral", self.table, columns, caption),
            Table("profile", "Total collateral by date", self.profile, ()),
        ]


def iter_values(
    legs: Legs, groups: np.ndarray, group_count: int, samples: PriceSamples, path_count: int
) -> Iterator[np.ndarray]:
    """On each of the samples' dates, the value by group and path. Volatilities and rates stay as they are."""
    state, inputs = samples.state, get_inputs(legs, samples.state)
    for step, date in enumerate(samples.dates.clip(state.date)):
        is_open, values = legs.payment_dates >= date, np.zeros((group_count, path_count), np.float32)
        rows, row_indices = np.unique(legs.underlying_indices[is_open], return_inverse=True)
        if len(rows):
            is_used = np.isin(np.arange(len(legs.underlyings)), rows)[:, None]
            forwards = replace(inputs.forwards, weights=inputs.forwards.weights * is_used)
            changes = samples.sample_changes(legs.underlyings, forwards, step, path_count)
            lows = changes.min(axis=1, keepdims=True)
            spacings = np.maximum(np.ptp(changes, axis=1, keepdims=True), 1e-9) / (KNOT_COUNT - 1)
            knots = lows + spacings * np.arange(KNOT_COUNT)
            coordinates = (changes[rows] - lows[rows]) / spacings[rows]
            lower_indices = coordinates.astype(np.intp).clip(max=KNOT_COUNT - 2)
            coordinates -= lower_indices
            pairs, pair_indices = np.unique(groups[is_open] * len(rows) + row_indices, return_inverse=True)
            tables = np.zeros((len(pairs), KNOT_COUNT), np.float32)
            np.add.at(tables, pair_indices, _value_knots(legs, inputs, state, date, knots)[is_open])
            for pair, table, slopes in zip(pairs.tolist(), tables, np.diff(tables), strict=True):
                group, row = divmod(pair, len(rows))
                values[group] += table[lower_indices[row]] + slopes[lower_indices[row]] * coordinates[row]
        yield values


def _value_knots(
    legs: Legs, inputs: LegInputs, state: MarketState, date: np.datetime64, changes: np.ndarray
) -> np.ndarray:
    """Each leg's value on `date`, after each of `changes` in its underlying."""
    later, indices = advance_inputs(legs, inputs, state, date), legs.underlying_indices
    base = value_legs(legs, later)
    unit_changes = changes[indices]
    if len(options := np.flatnonzero(legs.option_signs)):
        rows, moves = indices[options], np.c_[np.zeros(len(options)), unit_changes[options]]
        floating, initial = (item.forwards.exposures.sum(axis=1)[rows, None] for item in (later, inputs))
        prices = price_option(
            legs.option_signs[options, None],
            inputs.forwards.averages[rows, None] + moves,
            floating * (1 + moves / np.maximum(initial, 1e-300)),
            (legs.strikes * inputs.exchange_rates)[options, None],
            base.variance[options, None],
        )
        unit_changes[options] = prices[:, 1:] - prices[:, :1]
    return (
        base.value[:, None] + (legs.quantities * later.discounts / later.result_rate)[:, None] * unit_changes
    )


def tabulate_collateral(accounts: Accounts, samples: PriceSamples, confidence: float) -> CollateralResult:
    """With a shift, the paths start from the shifted prices."""
    state = samples.state
    values = accounts.compute_values(state.with_shifts(Shifts()))
    owed, shifted = (
        _append_total(accounts.compute_owed(v)) for v in (values, accounts.compute_values(state))
    )
    peaks, profile = np.zeros((len(owed), PATH_COUNT)) + shifted[:, None], []
    steps = iter_values(accounts.legs, accounts.indices, len(values), samples, PATH_COUNT)
    dates = samples.dates[samples.dates <= accounts.legs.payment_dates.max(initial=samples.dates[0])]
    for date, step_values in track_progress(zip(dates, steps, strict=False), "Valuing paths", len(dates)):
        amounts = _append_total(accounts.compute_owed(step_values))
        peaks = np.maximum(peaks, amounts)
        statistics = summarize_paths(-amounts[-1], confidence)
        profile.append((date, -statistics["mean"].round(2) + 0.0, -statistics["low"].round(2) + 0.0))
    statistics = summarize_paths(-peaks, confidence)
    columns = {
        "threshold": np.append(accounts.thresholds, np.nan),
        "value": _append_total(values),
        "collateral": owed,
        **({"shifted_collateral": shifted} if state.shifts else {}),
        "peak_mean": -statistics["mean"],
        "peak_high": -statistics["low"],
        "peak_tail": statistics["es"] - statistics["mean"],
    }
    table = pd.DataFrame({name: amounts.round(2) + 0.0 for name, amounts in columns.items()})
    table.insert(0, "counterparty", [*accounts.names, TOTAL_NAME])
    return CollateralResult(
        table=table.assign(call_probability=(peaks > owed[:, None] * (1 + 1e-5) + 0.01).mean(axis=1)),
        profile=pd.DataFrame(profile, columns=["date", "mean", "high"]),
        origin=state.date.item(),
        confidence=confidence,
    )


def describe_thresholds(accounts: Accounts, thresholds: Mapping[str, float]) -> list[Note]:
    listed = {EXCHANGE, *map(str.casefold, thresholds)}
    if not (names := [name for name in accounts.names if name.casefold() not in listed]):
        return []
    text = f"book.thresholds lacks these counterparties, so their threshold is 0: {format_names(names)}."
    return [Note("no_threshold", "", "warning", text)]


def _append_total(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, values.sum(axis=0, keepdims=True)])
