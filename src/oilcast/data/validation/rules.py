"""The validation rules. Each is a range for one column of a table that is derived from the input.

NumPy evaluates them for every command, and Great Expectations in the pipeline's validate stage.
"""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.data.publication import is_period_average
from oilcast.data.validation.anomalies import (
    MIN_PRICE_SPIKE_RATIO,
    MIN_SPIKE_RATIO,
    Anomaly,
    detect_anomalies,
    detect_placeholders,
    measure_runs,
)
from oilcast.data.validation.frequency_changes import find_frequency_changes
from oilcast.data.validation.settlements import compute_row_medians, score_settlements
from oilcast.markets.curves import Curve
from oilcast.markets.definitions import INTEREST_RATE
from oilcast.markets.periods import (
    DAY,
    MIN_TRAINING_ROWS,
    MONTH,
    Period,
    get_period_end,
    get_weekday,
    infer_frequency,
    infer_period,
    to_days,
)
from oilcast.params.series import SeriesParams
from oilcast.runtime.files import hash_values

# Days between two values. A driver may pause for longer, since it is not used while it is stale.
MAX_MARKET_GAP: dict[Period, int] = {"daily": 21, "weekly": 56, "monthly": 62, "quarterly": 92}
MAX_DRIVER_GAP: dict[Period, int] = {"daily": 125, "weekly": 125, "monthly": 125, "quarterly": 190}
MAX_RUN_LENGTH: dict[Period, int] = {"daily": 20, "weekly": 12, "monthly": 12, "quarterly": 12}
MAX_MAGNITUDE = 1e30
# No fuel has cost this much per gallon: such prices are per barrel or ton, or in cents.
MAX_GALLON_PRICE = 20
MAX_CURVE_TO_SPOT_RATIO, MAX_SPOT_AGE_DAYS = 2, 62
# In percent. The one-year Treasury yield was below the minimum only in the years of ZERO_RATE_PERIOD.
MIN_INTEREST_RATE, MAX_INTEREST_RATE = 0.2, 25
ZERO_RATE_PERIOD = np.array(["2008-12", "2022-01"], "datetime64[D]")
ANOMALY_DESCRIPTIONS = {
    Anomaly.MISTYPED_VALUE: "a misplaced decimal point or a mistyped value",
    Anomaly.UNIT_CHANGE: "a change of unit",
    Anomaly.PLACEHOLDER: "a placeholder for a missing value",
    Anomaly.WRONG_SIGN: "a value with the wrong sign",
}


@dataclass(frozen=True)
class Rule:
    """`column` must lie in [minimum, maximum]. NaN passes, unless the rule is `required`."""

    check: str
    column: str
    problem: str  # a format string over the failing row's columns
    minimum: float | None = None
    maximum: float | None = None
    required: bool = False
    acceptable: bool = False  # a real event can fail it, so `accept` applies
    whole_table: bool = False  # the column has one value, in the last row


@dataclass(frozen=True)
class RuleSet:
    """Rules and their table. A violation quotes its column `value`, or else the rule's."""

    table: dict[str, np.ndarray]
    rules: list[Rule]

    def hash_complete_years(self) -> str:
        """A hash of the tested columns' names, and of the rows before the last date's year."""
        years = self.table["date"].astype("datetime64[Y]")
        is_complete = years < years[-1]
        columns = [
            column[is_complete].tobytes() for name, column in self.table.items() if name != "days_ahead"
        ]
        return hash_values([rule.column for rule in self.rules], *columns)


def build_series_rules(series: pd.Series, series_params: SeriesParams, today: dt.date) -> RuleSet:
    dates, values, period = to_days(series.index), series.to_numpy(dtype=float), infer_period(series)
    rule_set = _build_basic_rules(dates, values, period, today)
    if series_params.is_event:
        return rule_set
    values = _mask_huge_values(values)
    table, rules, is_market = rule_set.table, rule_set.rules, series_params.is_market
    if is_period_average(series, series_params):
        table["period_step"] = _compute_gaps(get_period_end(dates, period))
        problem = f"shares its period with another value of this {period} series"
        rules.append(Rule("dates", "period_step", problem, minimum=1))
    if period in ("monthly", "quarterly"):
        table["median_gap"] = _put_last(np.median(table["gap"][1:]), len(series))
        allowed = "daily, weekly or monthly" if is_market else "daily, weekly, monthly or quarterly"
        problem = f"is not {allowed}: its median gap is {{median_gap:.0f}} days"
        rules.append(Rule("dates", "median_gap", problem, maximum=45 if is_market else 100, whole_table=True))
    table["frequency_change"] = find_frequency_changes(series).astype(int)
    problem = f"starts a section that is not {period} like the rest of the series; keep one frequency"
    rules.append(Rule("dates", "frequency_change", problem, maximum=0, acceptable=True))
    if period == "daily" and series_params.calendar != "none":
        weekday_counts = np.bincount(get_weekday(dates), minlength=7)
        table["sunday_excess"] = _put_last(int(weekday_counts[6] - weekday_counts[4]), len(series))
        problem = "has Sundays in place of Fridays despite its `calendar`; its dates are a day early"
        rules.append(Rule("dates", "sunday_excess", problem, maximum=len(series) / 20 + 1, whole_table=True))
    max_gap = (MAX_MARKET_GAP if is_market else MAX_DRIVER_GAP)[period]
    rules.append(Rule("gaps", "gap", "follows a gap of {gap:.0f} days", maximum=max_gap, acceptable=True))
    if is_market or series_params.transform in ("return", "log"):
        if series_params.role != "reference":  # a pegged currency is constant
            _add_run_rule(rule_set, values, MAX_RUN_LENGTH[period])
        is_index = series_params.role == "driver" and not series_params.front_month
        ratio = MIN_SPIKE_RATIO if is_index else MIN_PRICE_SPIKE_RATIO
        _add_anomaly_rules(rule_set, detect_anomalies(values, series_params.changes == "additive", ratio))
    else:  # a rate or an indicator may stay constant, and jump by any ratio
        _add_anomaly_rules(rule_set, detect_placeholders(values))
    if series_params.unit == "usd/gal":
        table["level"] = _put_last(np.median(values[-21:]), len(series))
        problem = "has prices near {level:.4g}, too high for usd/gal; set the series' `unit` in params.yaml"
        rules.append(Rule("unit", "level", problem, maximum=MAX_GALLON_PRICE, whole_table=True))
    if series.name == INTEREST_RATE:
        is_zero_rate_period = (dates >= ZERO_RATE_PERIOD[0]) & (dates < ZERO_RATE_PERIOD[1])
        table["rate"] = np.where(is_zero_rate_period, np.maximum(values, MIN_INTEREST_RATE), values)
        problem = "is not a rate in percent, such as 3.5"
        rules.append(Rule("unit", "rate", problem, MIN_INTEREST_RATE, MAX_INTEREST_RATE, acceptable=True))
    min_row_count = (
        MIN_TRAINING_ROWS[infer_frequency(series)] + 1 if is_market else 2 if series_params.is_driver else 1
    )
    table["row_count"] = _put_last(len(series), len(series))
    role = "market" if is_market else series_params.role
    problem = f"has too little history: a {period} {role} needs {min_row_count} values"
    rules.append(Rule("history", "row_count", problem, minimum=min_row_count, whole_table=True))
    return rule_set


def build_curve_rules(
    curve: Curve, spot: pd.Series | None, today: dt.date, trusted: Curve | None = None
) -> RuleSet:
    """A row for each date, whose value is the median settlement. `spot` is the curve's own market.

    The first rows that `trusted` has too are not searched for outliers, which takes most of the time.
    """
    medians = compute_row_medians(curve)
    rule_set = _build_basic_rules(curve.dates, medians, "daily", today)
    table, rules = rule_set.table, rule_set.rules
    # A distant contract may not trade for weeks, so only rows with the prompt contract can be stuck.
    has_prompt = curve.first_months == curve.get_prompt_months(curve.dates)
    row_sums = np.where(has_prompt, np.nansum(_mask_huge_values(curve.settlements), axis=1), np.nan)
    _add_run_rule(rule_set, row_sums, MAX_RUN_LENGTH["daily"])
    anomalies = detect_anomalies(_mask_huge_values(medians), spike_ratio=MIN_PRICE_SPIKE_RATIO)
    _add_anomaly_rules(rule_set, anomalies)
    scores, start = np.zeros(curve.settlements.shape), _count_shared_rows(curve, trusted) if trusted else 0
    scores[start:] = score_settlements(curve.select_rows(slice(max(start - 1, 0), None)))[min(start, 1) :]
    worst_columns = scores.argmax(axis=1)
    table["outlier_count"] = (scores > 1).sum(axis=1)
    table["outlier"] = curve.settlements[np.arange(len(curve)), worst_columns]
    table["contract"] = curve.first_months + worst_columns * MONTH
    problem = "is the median settlement, and the {contract} contract's {outlier:.10g} is out of line"
    rules.append(Rule("jumps", "outlier_count", problem, maximum=0, acceptable=True))
    if spot is not None and (ratio := _compute_spot_ratio(curve, spot)):
        table["spot_ratio"] = _put_last(ratio, len(curve))
        problem = "is {spot_ratio:.3g} times its market's prices; convert it to the market's unit"
        bounds = (1 / MAX_CURVE_TO_SPOT_RATIO, MAX_CURVE_TO_SPOT_RATIO)
        rules.append(Rule("unit", "spot_ratio", problem, *bounds, whole_table=True))
    return rule_set


def build_feature_rules(frame: pd.DataFrame) -> RuleSet:
    """For `History.to_frame()`. Only columns derived from drivers and rolling windows may have NaN."""
    dates = to_days(frame.index)
    table = {"date": dates, "gap": _compute_gaps(dates)}
    table |= {str(column): frame[column].to_numpy(dtype=float) for column in frame}
    positive_columns = ("floor", "volatility", "long_volatility", "days_to_next")
    bounds: dict[str, tuple[float, float]] = {"clipped": (-1, 1)}
    bounds |= dict.fromkeys(positive_columns, (float(np.finfo(float).tiny), MAX_MAGNITUDE))
    required_columns = {"price", "return", *bounds}
    rules = [Rule("dates", "gap", "is not a positive number of days", minimum=1)]
    for column in map(str, frame):
        minimum, maximum = bounds.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        problem = f"in {column} is outside [{minimum:.3g}, {maximum:.3g}]"
        rules.append(Rule("range", column, problem, minimum, maximum, required=column in required_columns))
    return RuleSet(table, rules)


def _build_basic_rules(dates: np.ndarray, values: np.ndarray, period: Period, today: dt.date) -> RuleSet:
    # Tomorrow has begun in some time zones, and a running period may be dated at its end.
    latest_date = get_period_end(np.array([np.datetime64(today) + DAY]), period)[0]
    table = {"date": dates, "value": values, "previous": np.r_[np.nan, values[:-1]]}
    table |= {"gap": _compute_gaps(dates), "days_ahead": (dates - latest_date).astype(int)}
    rules = [
        Rule(
            "types", "value", "is empty or not a usable number", -MAX_MAGNITUDE, MAX_MAGNITUDE, required=True
        ),
        Rule("dates", "gap", "is not dated after the row before it", minimum=1),
        Rule("dates", "days_ahead", f"is dated in the future (today is {today})", maximum=0),
    ]
    return RuleSet(table, rules)


def _count_shared_rows(curve: Curve, other: Curve) -> int:
    if curve.settlements.shape[1] != other.settlements.shape[1]:
        return 0
    rows = slice(min(len(curve), len(other)))
    # Compared as bits, so that NaN equals NaN.
    is_same = (curve.settlements[rows].view(int) == other.settlements[rows].view(int)).all(axis=1)
    is_same &= curve.dates[rows] == other.dates[rows]
    is_same &= curve.first_months[rows] == other.first_months[rows]
    return int(np.argmin(np.r_[is_same, False]))


def _compute_spot_ratio(curve: Curve, spot: pd.Series) -> float | None:
    """The median ratio to the spot prices of the month before each date, since those are published later."""
    spot_dates, levels = to_days(spot.index), spot.abs().rolling(21, min_periods=1).median().to_numpy()
    rows = np.searchsorted(spot_dates, curve.dates, side="right") - 1
    is_compared = (rows >= 0) & (curve.dates - spot_dates[rows] <= MAX_SPOT_AGE_DAYS * DAY)
    settlements = np.abs(curve.settlements[is_compared, 0]).clip(max=MAX_MAGNITUDE)
    ratios = settlements / levels[rows[is_compared]].clip(1 / MAX_MAGNITUDE)
    return float(np.median(ratios)) if len(ratios) else None


def _add_run_rule(rule_set: RuleSet, values: np.ndarray, max_length: int) -> None:
    lengths, limits = measure_runs(values, max_length)
    rule_set.table.update(run_length=lengths, run_excess=lengths - limits)
    rule_set.rules.append(
        Rule("stuck", "run_excess", "is stuck for {run_length} rows", maximum=0, acceptable=True)
    )


def _add_anomaly_rules(rule_set: RuleSet, codes: np.ndarray) -> None:
    for anomaly, description in ANOMALY_DESCRIPTIONS.items():
        column = f"is_{anomaly.name.lower()}"
        rule_set.table[column] = (codes == anomaly).astype(int)
        problem = f"after {{previous:.10g}} looks like {description}"
        rule_set.rules.append(Rule("jumps", column, problem, maximum=0, acceptable=True))


def _mask_huge_values(values: np.ndarray) -> np.ndarray:
    """NaN above MAX_MAGNITUDE. The `types` rule reports those values, and their products would overflow."""
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)


def _compute_gaps(dates: np.ndarray) -> np.ndarray:
    return np.r_[np.nan, np.diff(dates).astype(int)]


def _put_last(value: float, row_count: int) -> np.ndarray:
    return np.r_[np.full(row_count - 1, np.nan), value]
