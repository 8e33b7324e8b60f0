"""The charts of a backtest and of a search, shared by the report, MLflow and notebooks."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oilcast.backtesting.sweeps import Sweep
from oilcast.evaluation import breakdown
from oilcast.evaluation.direction import compute_roc_curve
from oilcast.evaluation.distribution import get_central_range
from oilcast.evaluation.leaderboard import AlignedForecasts
from oilcast.evaluation.risk_backtests import SIDES, compute_var, find_exceedances
from oilcast.evaluation.significance import select_nonoverlapping_rows
from oilcast.forecasting.table import TARGET_LABELS
from oilcast.markets.periods import compute_period_averages
from oilcast.markets.units import get_decimals
from oilcast.reporting.charts import Band, Bars, Chart, Line, Points, Trace
from oilcast.reporting.page import Section, render_page
from oilcast.reporting.tables import STEP_NAMES, UNKNOWN_UNIT, format_date, format_horizon, join_names

PAST_STEPS = {"daily": 130, "weekly": 26, "monthly": 24}
BAND_OPACITIES = {0.95: 0.1, 0.8: 0.2, 0.5: 0.32}
RECENT_ROWS = {"daily": 250, "weekly": 104, "monthly": 120}
VOLATILITY_WINDOWS = {"daily": 21, "weekly": 8, "monthly": 3}
MAX_LINE_POINTS = 250


def build_fan_chart(
    rows: pd.DataFrame, prices: pd.Series | None, unit: str | None, caption: str = ""
) -> Chart:
    """`rows` holds one task's forecasts from one origin, in order of horizon."""
    first_row = rows.iloc[0]
    sampling, origin = first_row["sampling"], first_row["origin"]
    # An average is no continuation of the price at the origin, so only a daily fan starts there.
    start = slice(0 if sampling == "daily" else 1, None)
    dates = np.append(origin.to_datetime64(), rows["target"].to_numpy())[start]

    def add_origin(values: np.ndarray | pd.Series) -> np.ndarray:
        return np.append(first_row["last"], values)[start]

    traces: list[Trace] = []
    for width, opacity in BAND_OPACITIES.items():
        low, high = map(add_origin, get_central_range(rows, width))
        traces.append(Band(dates, low, high, f"{width:.0%}", 0, opacity))
    traces.append(Line(dates, add_origin(rows["q0.5"]), "median"))
    if "curve" in rows and rows["curve"].notna().any():
        traces.append(Line(rows["target"], rows["curve"], "futures curve", 1, dashed=True))
    if prices is not None:
        traces += _build_price_traces(prices.loc[:origin], first_row)
    title = f"{first_row['market']} {TARGET_LABELS[sampling]}, from {format_date(origin)}"
    return Chart(title, traces, caption, y_label=unit or UNKNOWN_UNIT, y_format=f",.{get_decimals(unit)}f")


def _build_price_traces(prices: pd.Series, first_row: pd.Series) -> list[Trace]:
    sampling, observed_date = first_row["sampling"], first_row.get("observed_date", first_row["origin"])
    published, nowcast = prices.loc[:observed_date], prices[prices.index > observed_date]
    if sampling in PAST_STEPS:
        published = (
            compute_period_averages(published, sampling).loc[:observed_date].iloc[-PAST_STEPS[sampling] :]
        )
    traces: list[Trace] = [Line(published.index, published, "published", "ink", width=1.5)]
    return [*traces, Points(nowcast.index, nowcast, "nowcast", "alarm", size=5)] if len(nowcast) else traces


def build_outcome_chart(table: pd.DataFrame, unit: str) -> Chart:
    """`table` holds one model's forecasts of one task and horizon, in order of target."""
    first_row = table.iloc[0]
    rows = table.iloc[-RECENT_ROWS[first_row["sampling"]] :]
    traces: list[Trace] = [
        Band(rows["target"], *get_central_range(rows, 0.95), "95% range"),
        Line(rows["target"], rows["mean"], "mean", width=1),
        Line(rows["target"], rows["actual"], "actual", "ink", width=1),
    ]
    horizon = format_horizon(first_row["sampling"], first_row["horizon"])
    caption = f"The last {len(rows)} forecasts of {first_row['model']}, {horizon}."
    return Chart("Actual against forecast", traces, caption, y_label=unit)


def build_skill_chart(aligned: AlignedForecasts, models: Sequence[str], benchmark: str) -> Chart:
    """A model's position in `models` sets its colour, in every chart."""
    skill = _sample_rows(breakdown.compute_cumulative_skill(aligned, benchmark))
    traces = [
        Line(skill.index, skill[name], name, index) for index, name in enumerate(models) if name != benchmark
    ]
    caption = "A steady rise is skill; a single step is one episode."
    title = f"Cumulative CRPS saved against {benchmark}"
    return Chart(title, traces, caption, y_label=f"share of {benchmark}'s CRPS", y_format=".1%")


def build_calibration_chart(aligned: AlignedForecasts, models: Sequence[str]) -> Chart:
    coverage = breakdown.compute_calibration(aligned)
    nominal = coverage.index.to_numpy()
    margin = 1.96 * np.sqrt(nominal * (1 - nominal) / len(select_nonoverlapping_rows(aligned.shared)))
    traces: list[Trace] = [Band(nominal, -margin, margin, "noise", "muted")]
    traces += [Line(nominal, coverage[name] - nominal, name, index) for index, name in enumerate(models)]
    caption = "Above zero, ranges were too wide, and below it too narrow. The band is the 95% sampling error."
    return Chart("Calibration", traces, caption, "central range", "coverage less nominal", ".0%", ".1%")


def build_pit_chart(aligned: AlignedForecasts, model: str) -> Chart:
    counts, edges = np.histogram(aligned.row_scores[model]["pit"], bins=10, range=(0, 1))
    centers = edges[:-1] + 0.05
    traces: list[Trace] = [
        Bars(centers, counts / counts.sum(), model),
        Line(centers, np.full(10, 0.1), "calibrated", "ink", width=1, dashed=True),
    ]
    caption = "Flat is calibrated. A U shape means too narrow, a hump too wide, and a slope biased."
    return Chart(
        "Where outcomes fell (PIT)", traces, caption, "quantile level", "share of outcomes", ".0%", ".1%"
    )


def build_var_chart(table: pd.DataFrame, unit: str) -> Chart:
    """The chart shows the latest outcomes, and its download holds all."""
    outcomes = pd.DataFrame(
        {
            "date": table["target"],
            "price_change": (table["actual"] - table["last"]).round(6),
            **{f"var_{side}": np.round(compute_var(table, 0.99, side), 6) for side in SIDES},
            "exceeded": find_exceedances(table, 0.99, "long") | find_exceedances(table, 0.99, "short"),
            "unit": unit,
        }
    )
    rows = outcomes.iloc[-3 * RECENT_ROWS[table["sampling"].iloc[0]] :]
    dates, change, exceeded = rows["date"], rows["price_change"], rows["exceeded"]
    traces: list[Trace] = [
        Band(dates, -rows["var_long"], rows["var_short"], "99% VaR"),
        Points(dates[~exceeded], change[~exceeded], "price change", "muted", size=3),
        Points(dates[exceeded], change[exceeded], "exceedance", "alarm"),
    ]
    caption = f"Exceedances in the last {len(rows)} outcomes: {exceeded.sum()}. Expected: {len(rows) / 50:g}."
    title = f"Exceedances of {table['model'].iloc[0]}'s VaR, long and short"
    return Chart(title, traces, caption, y_label=unit, download=outcomes)


def build_volatility_chart(aligned: AlignedForecasts, model: str) -> Chart:
    sampling, scores = aligned.key["sampling"], aligned.row_scores[model]
    window = VOLATILITY_WINDOWS[sampling]
    returns = pd.DataFrame(
        {name: scores[name] / 100 for name in ("magnitude", "expected_magnitude")}, aligned.targets
    )
    means = _sample_rows(returns.rolling(window, min_periods=1).mean().iloc[-3 * RECENT_ROWS[sampling] :])
    traces = [
        Line(means.index, means["magnitude"], "actual", "ink", width=1),
        Line(means.index, means["expected_magnitude"], f"expected by {model}"),
    ]
    caption = f"Averaged over {window} {STEP_NAMES[sampling]}s."
    return Chart("Volatility", traces, caption, y_label="absolute return", y_format=".1%")


def build_roc_chart(title: str, change: np.ndarray, rise_scores: Mapping[str, np.ndarray]) -> Chart:
    """`rise_scores` holds each model's probability of a positive `change`, or a score like it."""
    traces, areas = [Line([0.0, 1.0], [0, 1], "random", "muted", width=1, dashed=True)], []
    for index, (name, scores) in enumerate(rise_scores.items()):
        false_rate, true_rate = compute_roc_curve(change, scores)
        if np.isfinite(true_rate).all():
            curve = _sample_rows(pd.DataFrame({"x": false_rate, "y": true_rate}))
            traces.append(Line(curve["x"], curve["y"], name, index))
            areas.append(f"{name} {np.trapezoid(true_rate, false_rate):.3f}")
    caption = f"AUC, where 0.5 is random: {join_names(areas or ['none'])}."
    return Chart(title, traces, caption, "false positive rate", "true positive rate", ".0%", ".0%")


def build_learning_chart(title: str, curves: Mapping[str, Sequence[float]], y_label: str) -> Chart:
    traces = [
        Line(np.arange(len(losses)) + 1, np.array(losses, dtype=float), name, index)
        for index, (name, losses) in enumerate(curves.items())
    ]
    return Chart(title, traces, x_label="epoch", y_label=y_label)


def get_trial_losses(sweep: Sweep) -> pd.Series:
    """The loss of each finished trial, by number. Stopped and failed trials are omitted."""
    return pd.Series(
        {trial["number"]: trial["loss"] for trial in sweep.trials if trial["status"] == "finished"},
        dtype=float,
    ).dropna()


def build_progress_chart(sweep: Sweep, unit: str = "") -> Chart:
    losses = get_trial_losses(sweep)
    traces: list[Trace] = [
        Points(losses.index, losses, "trial", "muted"),
        Line(losses.index, losses.cummin(), "best so far"),
    ]
    title = f"{sweep.model}: progress of the search"
    y_label = f"validation {sweep.score.upper()} {unit}".strip()
    return Chart(title, traces, x_label="trial (0 is the defaults)", y_label=y_label)


def build_share_chart(title: str, shares: Mapping[str, float], y_label: str) -> Chart:
    return Chart(
        title, [Bars(list(shares), list(shares.values()), horizontal=True)], y_label=y_label, y_format=".0%"
    )


def render_sweep_plots(sweep: Sweep) -> str:
    """A page for the sweep's MLflow run."""
    charts = [build_progress_chart(sweep)]
    if sweep.importance:
        charts.append(build_share_chart("Importance of the settings", sweep.importance, "share (PED-ANOVA)"))
    return render_page(f"{sweep.model} on {sweep.market}: search", [Section("", [charts])])


def _sample_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, MAX_LINE_POINTS).round().astype(int))]
