"""Forecasts made elsewhere: full forecast tables, a few quantiles, or points.

A table that could be scored wrongly is refused. A column that a table lacks is NaN in the result.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.evaluation.forecast_files import read_forecast_file
from oilcast.features.history import History
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS, TASK_COLUMNS, get_quantiles
from oilcast.forecasting.targets import build_targets
from oilcast.markets.periods import DAY, SAMPLINGS, STALE_DAYS, get_period_end, to_days
from oilcast.params.base import Sampling

MAX_HORIZON = 400
# Names reach terminals and spreadsheets, so they cannot hold control characters or start a formula.
NAME_PATTERN = re.compile(r"\w[\w .()/+-]{0,59}")
QUANTILE_PATTERN = re.compile(r"q(0?\.\d+)")
REQUIRED_COLUMNS = [*TASK_COLUMNS, "origin", "target"]
FORECAST_COLUMNS = ["mean", *QUANTILE_COLUMNS]
# Relative to the mean price. It admits averages that were rounded to a cent.
PRICE_TOLERANCE = 5e-4


def read_submitted(source: Path | pd.DataFrame, name: str = "table") -> pd.DataFrame:
    """A forecast table with the extra column `location`, which names each row in error messages.

    `name` labels a DataFrame. Without a column `model`, it or the file's stem names the model.
    """
    raw, label = (read_forecast_file(source), str(source)) if isinstance(source, Path) else (source, name)
    raw = _normalize_columns(raw.reset_index(drop=True), label)
    if "model" not in raw:
        raw = raw.assign(model=Path(label).stem)
    table = pd.DataFrame({name: raw[name].astype("str").str.strip() for name in (*TASK_COLUMNS, "model")})
    table["location"] = [f"{label}, row {index + 1}" for index in raw.index]
    for column in ("market", "model"):
        invalid = [
            text
            for text in table[column].unique()
            if not (isinstance(text, str) and NAME_PATTERN.fullmatch(text))
        ]
        rule = "up to 60 letters, digits, spaces and _.()/+-, starting with a letter or digit"
        _reject_rows(table, table[column].isin(invalid), f"the {column} must be {rule}.")
    _reject_rows(table, ~table["sampling"].isin(SAMPLINGS), "the sampling must be daily, weekly or monthly.")
    for column in ("origin", "target"):
        table[column] = _parse_dates(raw[column], (table["sampling"] == "monthly") & (column == "target"))
        _reject_rows(table, table[column].isna(), f"the {column} must be a date of the form YYYY-MM-DD.")
    table = pd.concat([table, _parse_numbers(raw, table)], axis=1)[[*COLUMNS, "location"]]
    _validate_forecasts(table)
    return table


def _normalize_columns(raw: pd.DataFrame, label: str) -> pd.DataFrame:
    """Lower-case names, with `q0.10` as `q0.1`."""
    names = [str(name).strip().lower() for name in raw.columns]
    names = [
        f"q{float(match[1]):g}" if (match := QUANTILE_PATTERN.fullmatch(name)) else name for name in names
    ]
    if missing := [name for name in REQUIRED_COLUMNS if name not in names]:
        raise OilcastError(
            f"{label} is not a forecast table: it lacks {', '.join(missing)}. Expected the "
            f"columns {', '.join(REQUIRED_COLUMNS)}, and mean or quantiles such as q0.1."
        )
    if unknown := [name for name in names if re.match(r"q0\.\d", name) and name not in QUANTILE_COLUMNS]:
        raise OilcastError(
            f"{label}: column {unknown[0]} is not a supported level. Expected q0.01 to q0.99, "
            "or q0.001, q0.005, q0.025, q0.975, q0.995 or q0.999."
        )
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise OilcastError(f"{label} has the column {repeated[0]} twice. Keep one.")
    if not set(FORECAST_COLUMNS) & set(names):
        raise OilcastError(f"{label} has no forecast column; expected mean, or quantiles such as q0.1.")
    if raw.empty:
        raise OilcastError(f"{label} has no rows.")
    return raw.set_axis(names, axis=1)


def _parse_dates(values: pd.Series, is_month: pd.Series) -> pd.Series:
    """Where `is_month`, YYYY-MM or a month's first day stands for its last day."""
    text = values.astype("str").str.strip().str.removesuffix(" 00:00:00")
    text = text.mask(is_month & text.str.fullmatch(r"\d{4}-\d\d"), text + "-01")
    dates = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    return dates.mask(is_month & (dates.dt.day == 1), dates + pd.offsets.MonthEnd(0)).astype("datetime64[s]")


def _parse_numbers(raw: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    cells = raw.reindex(columns=["horizon", "last", *FORECAST_COLUMNS, "actual"])
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    # A model that fills a forecast column must fill it in every row of that task.
    is_given = cells.notna()
    is_given[FORECAST_COLUMNS] = (
        is_given[FORECAST_COLUMNS]
        .groupby([table[name] for name in ("model", *TASK_COLUMNS)])
        .transform("any")
    )
    is_invalid = is_given & ~(numbers.abs() < 1e100)
    for name in is_invalid.columns[is_invalid.any()]:
        _reject_rows(table, is_invalid[name], f"{name} must be a finite number.")
    is_valid_horizon = numbers["horizon"].isin(range(1, MAX_HORIZON + 1)) | numbers["horizon"].isna()
    _reject_rows(table, ~is_valid_horizon, f"the horizon must be a whole number from 1 to {MAX_HORIZON}.")
    return numbers


def _validate_forecasts(table: pd.DataFrame) -> None:
    _reject_rows(table, table[FORECAST_COLUMNS].isna().all(axis=1), "it has neither a mean nor a quantile.")
    quantiles = get_quantiles(table)
    is_crossing = (quantiles < np.fmax.accumulate(quantiles, axis=1)).any(axis=1)
    _reject_rows(table, is_crossing, "its quantiles cross. Each must be at least the one before.")
    is_complete = ~np.isnan(quantiles).any(axis=1)
    _reject_rows(table, is_complete & table["mean"].isna(), "a full set of quantiles needs a mean too.")
    _reject_rows(table, table["target"] <= table["origin"], "the target must be after the origin.")
    origins, targets = to_days(table["origin"]), to_days(table["target"])
    horizons, has_horizon = (
        table["horizon"].fillna(1).to_numpy(dtype=int),
        table["horizon"].notna().to_numpy(),
    )
    for sampling in SAMPLINGS[1:]:
        ends = [get_period_end(origins, sampling, offset) for offset in (horizons - 1, horizons)]
        is_valid = np.where(
            has_horizon,
            (targets == ends[0]) | (targets == ends[1]),
            targets == get_period_end(targets, sampling),
        )
        message = "the target must be the Friday or month's end that is `horizon` periods ahead."
        _reject_rows(table, (table["sampling"] == sampling) & ~is_valid, message)
    _reject_duplicates(table.assign(horizon=table["horizon"].astype(object).fillna(table["target"])))


def _reject_duplicates(table: pd.DataFrame) -> None:
    is_duplicate = table.duplicated([*TASK_COLUMNS, "model", "origin", "horizon"])
    _reject_rows(
        table, is_duplicate, "it repeats the model, task, origin and horizon of an earlier row. Keep one."
    )


def attach_outcomes(table: pd.DataFrame, history: History | None) -> pd.DataFrame:
    """Check one market's rows against its data, or else each other, and fill in missing columns."""
    parts = []
    for sampling in table["sampling"].unique().tolist():
        rows = table[table["sampling"] == sampling]
        if history:
            rows = _fill_origins_and_horizons(rows, history, sampling)
            _reject_duplicates(rows)
            expected = list_matching_targets(rows, history, sampling)
        else:
            message = "without the market's data, it needs `horizon` and `last`. Add them, or pass --data."
            _reject_rows(rows, rows[["horizon", "last"]].isna().any(axis=1), message)
            rows = rows.astype({"horizon": int})
            expected = _infer_outcomes(rows)
        message = "it has an outcome that the data lacks. Run `oilcast data fetch` and `dvc repro`."
        _reject_rows(rows, expected["actual"].isna() & rows["actual"].notna(), message)
        is_target_wrong = rows["target"] != expected["target"]
        if history and sampling == "daily":  # a live forecast could not know of an unplanned closure
            planned = history.calendar.add_steps(to_days(rows["origin"]), rows["horizon"].to_numpy())
            is_target_wrong &= to_days(rows["target"]) != planned
        tolerance = PRICE_TOLERANCE * expected["last"].abs().mean()
        mismatches = {
            "last": (rows["last"] - expected["last"]).abs() > tolerance,
            "target": is_target_wrong,
            "actual": (rows["actual"] - expected["actual"]).abs() > tolerance,
        }
        for name, is_wrong in mismatches.items():
            if is_wrong.any():
                value, expected_value = (
                    str(frame[name][is_wrong].iloc[0])[:10] for frame in (rows, expected)
                )
                source = "the data" if history else "another row"
                _reject_rows(
                    rows,
                    is_wrong,
                    f"its {name} is {value}, but {source} gives {expected_value}. Correct the table.",
                )
        parts.append(rows.assign(**{name: expected[name] for name in mismatches}))
    return pd.concat(parts)[COLUMNS]


def list_matching_targets(rows: pd.DataFrame, history: History, sampling: Sampling) -> pd.DataFrame:
    """The result of `build_targets` for each row's origin and horizon, indexed like `rows`."""
    row_indices = np.searchsorted(history.dates, to_days(rows["origin"]))
    keys = pd.MultiIndex.from_arrays([row_indices, rows["horizon"]])
    horizons = rows["horizon"].unique().tolist()
    any_day, period_ends = (
        build_targets(history, sampling, horizons, origin_indices).set_index(["row", "horizon"], drop=False)
        for origin_indices in (np.unique(row_indices), None)
    )
    # On the day before an unplanned closure, the period can count as running or as finished.
    is_period_end = period_ends["target"].reindex(keys).to_numpy() == rows["target"].to_numpy()
    table_indices = np.where(
        is_period_end, len(any_day) + period_ends.index.get_indexer(keys), any_day.index.get_indexer(keys)
    )
    return pd.concat([any_day, period_ends]).iloc[table_indices].set_axis(rows.index)


def _fill_origins_and_horizons(rows: pd.DataFrame, history: History, sampling: Sampling) -> pd.DataFrame:
    """Without `last`, an origin on a day without a price moves back to the latest day with one."""
    origins, targets = to_days(rows["origin"]), to_days(rows["target"])
    latest = history.dates[np.maximum(np.searchsorted(history.dates, origins, side="right") - 1, 0)]
    max_age = np.where(rows["last"].isna(), STALE_DAYS[history.frequency], 0) * DAY
    _reject_rows(
        rows,
        (latest > origins) | (origins - latest > max_age),
        f"{history.market} has no price on its origin. Data: {history.dates[0]} to {history.dates[-1]}.",
    )
    rows = rows.assign(origin=latest.astype("datetime64[s]"))
    if sampling == "daily":
        horizons = (
            np.searchsorted(history.dates, targets, side="right") - np.searchsorted(history.dates, latest) - 1
        )
        horizons += history.calendar.count_steps(history.dates[[-1]], np.maximum(targets, history.dates[-1]))
    else:
        first_targets = to_days(list_matching_targets(rows.assign(horizon=1), history, sampling)["target"])
        if sampling == "monthly":
            horizons = 1 + (targets.astype("datetime64[M]") - first_targets.astype("datetime64[M]")).astype(
                int
            )
        else:
            horizons = 1 + (targets - first_targets).astype(int) // 7
    rows["horizon"] = rows["horizon"].fillna(pd.Series(horizons, rows.index)).astype(int)
    _reject_rows(
        rows, rows["horizon"] < 1, f"{history.market} has no price between its origin and its target."
    )
    return rows


def _infer_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    last = rows.groupby("origin")["last"].first()
    actual = rows.groupby("target")["actual"].transform("first")
    if rows["sampling"].iloc[0] == "daily":  # a day's outcome is `last` of the forecasts with that origin
        actual = last.reindex(rows["target"]).set_axis(rows.index).fillna(actual)
    return rows[["target"]].assign(last=last[rows["origin"]].to_numpy(), actual=actual)


def _reject_rows(table: pd.DataFrame, is_invalid: pd.Series | np.ndarray, message: str) -> None:
    if is_invalid.any():
        raise OilcastError(f"{table['location'][np.asarray(is_invalid)].iloc[0]}: {message}")
