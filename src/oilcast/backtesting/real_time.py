"""The backtest on the release schedule: each trading day is an origin, and spot is known only as released."""

import datetime as dt
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_first_fit_year, get_year
from oilcast.data.snapshot import Snapshot
from oilcast.errors import ShortHistoryError
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.predictor import Predictor, build_forecast_table
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import build_spans
from oilcast.markets.periods import get_period_end, to_days
from oilcast.params import Params, load_params
from oilcast.params.base import Sampling
from oilcast.runtime.executors import Executor, run_parallel
from oilcast.runtime.files import hash_values
from oilcast.runtime.fingerprint import hash_package_code

TARGET_KEY = ["sampling", "origin", "horizon"]


def backtest_real_time(
    model_spec: ModelSpec,
    snapshot: Snapshot,
    cache: Cache,
    samplings: Sequence[Sampling] = ("daily",),
    horizons: Sequence[int] | None = (1,),
    start: dt.date | None = None,
    end: dt.date | None = None,
    every_origin: bool = False,
    executor: Executor = run_parallel,
) -> pd.DataFrame:
    """The forecast table, with `observed_date` and `observed_price`. Each year's rows are cached."""
    walk = WalkForward(model_spec, model_spec.build_history(snapshot), cache, executor)
    return forecast_real_time(
        walk, snapshot, walk.list_targets(samplings, horizons, start, end, every_origin)
    )


def forecast_real_time(walk: WalkForward, snapshot: Snapshot, targets: pd.DataFrame) -> pd.DataFrame:
    """`targets` are the same-day backtest's. Origins before the first fit's release are dropped."""
    model_spec, cache = walk.model_spec, walk.cache
    params = snapshot.params or load_params().model_copy(update={"series": model_spec.series})
    snapshot = model_spec.select_inputs(snapshot)

    by_year = {int(year): part for year, part in targets.groupby(get_year(targets["origin"]))}
    keys = {
        year: _hash_inputs(walk, snapshot, params, part) for year, part in by_year.items() if cache.directory
    }
    contents = {year: content for year, key in keys.items() if (content := cache.get(key))}
    missing_years = [year for year in by_year if year not in contents]
    first_year = get_first_fit_year(walk.history)
    walk.prepare_fits(sorted({max(year - back, first_year) for year in missing_years for back in (0, 1)}))
    jobs = [
        partial(_forecast_year, replace(walk, cache=Cache()), snapshot, params, by_year[year])
        for year in missing_years
    ]
    for year, content in zip(missing_years, walk.run_jobs(jobs, "real-time forecasts"), strict=True):
        contents[year] = content
        if year in keys:
            cache.put(keys[year], content)
    forecasts = [pd.read_parquet(io.BytesIO(contents[year])) for year in by_year]
    if not (forecasts := [table for table in forecasts if len(table)]):
        raise ShortHistoryError(
            f"No price of {model_spec.market} in {first_year} had been released. Use a later end."
        )
    table = pd.concat(forecasts, ignore_index=True)
    # Outcomes arrive after the forecasts were cached.
    outcomes = targets[[*TARGET_KEY, "target", "actual"]]
    return outcomes.merge(table.drop(columns=["target", "actual"]), on=TARGET_KEY)[list(table)]


def _forecast_year(walk: WalkForward, snapshot: Snapshot, params: Params, targets: pd.DataFrame) -> bytes:
    """Between two releases one history serves all origins, since no nowcast row depends on a later day."""
    release_counts = np.searchsorted(
        _list_release_dates(snapshot, params), to_days(targets["origin"]), "right"
    )
    first_year = get_first_fit_year(walk.history)
    predictors: dict[int, Predictor] = {}
    parts, values = [], []
    for _, part in targets.groupby(release_counts):
        known = snapshot.as_of(to_days(part["origin"]).max(), params, real_time=True)
        history = walk.model_spec.build_live_history(known)
        observed_row = history.observed_count - 1
        if (year := int(get_year(history.dates[observed_row]))) < first_year:
            continue
        predictor = predictors.get(year) or predictors.setdefault(year, walk.get_predictor(year))
        part = _rebase_targets(part, history)
        values.append(predictor.forecast(history, part))
        observed_rows = np.minimum(part["row"], observed_row)
        parts.append(
            part.assign(
                observed_date=history.dates[observed_rows], observed_price=history.prices[observed_rows]
            )
        )
    if not parts:
        return pd.DataFrame().to_parquet()
    rebased = pd.concat(parts, ignore_index=True)
    table = build_forecast_table(walk.model_spec, rebased, np.concatenate(values))
    return pd.concat([table, rebased[["observed_date", "observed_price"]]], axis=1).to_parquet(
        use_dictionary=False
    )


def _rebase_targets(targets: pd.DataFrame, history: History) -> pd.DataFrame:
    """The same targets from the newest row of `history` at each origin, which is older without futures."""
    parts = []
    for sampling in sorted(set(targets["sampling"])):
        part = targets[targets["sampling"] == sampling]
        origins, ends = to_days(part["origin"]), to_days(part["target"])
        rows = np.searchsorted(history.dates, origins, side="right") - 1
        if sampling == history.frequency:
            steps = part["last_step"].to_numpy() + history.calendar.count_steps(history.dates[rows], origins)
            spans = {
                "row": rows,
                "first_step": steps,
                "last_step": steps,
                "nowcast_error": history.nowcast_errors[rows],
            }
        else:
            spans = build_spans(history, rows, get_period_end(ends, sampling, -1), ends, history.dates[rows])
        parts.append(part.assign(**spans, last=history.prices[rows]))
    return pd.concat(parts, ignore_index=True)


def _list_release_dates(snapshot: Snapshot, params: Params) -> np.ndarray:
    """The dates on which a value arrived later than the same-day backtest assumes, or was revised."""
    dates = [np.array([], "datetime64[D]")]
    for name in snapshot:
        entry = params.get_series(name)
        entry = entry.model_copy(update={"lag": 0}) if entry.is_market else entry
        released = snapshot.get_known_dates(name, entry, real_time=True)
        dates.append(released[released > snapshot.get_known_dates(name, entry)])
        if name in snapshot.vintages:
            vintages = snapshot.vintages[name]
            dates.append(to_days(vintages["known"][vintages.duplicated("date")].dropna()))
    return np.unique(np.concatenate(dates))


def _hash_inputs(walk: WalkForward, snapshot: Snapshot, params: Params, targets: pd.DataFrame) -> str:
    last_origin = to_days(targets["origin"]).max()
    release_dates = _list_release_dates(snapshot, params)
    spans = targets[["origin", "horizon", "first_step", "last_step"]].to_numpy("int64")
    arrays = [spans, release_dates[release_dates <= last_origin]]
    for values in snapshot.values():
        known = values[: str(last_origin)]
        arrays += [to_days(known.index), known.to_numpy()]
    for vintages in snapshot.vintages.values():
        known_rows = vintages[vintages["known"].fillna(vintages["date"]) <= last_origin]
        arrays.append(pd.util.hash_pandas_object(known_rows, index=False).to_numpy())
    curves = {
        market: curve.truncate_after(last_origin).fingerprint for market, curve in snapshot.curves.items()
    }
    series_params = {name: params.get_series(name).model_dump(mode="json") for name in snapshot}
    fit_key = (
        walk.get_fit_key(int(get_year(last_origin))),
        walk.history.truncate_after(last_origin).fingerprint,
    )
    samplings = targets["sampling"].unique().tolist()
    return hash_values(
        hash_package_code(), fit_key, series_params, curves, samplings, *(array.tobytes() for array in arrays)
    )
