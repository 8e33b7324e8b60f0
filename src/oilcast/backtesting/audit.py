"""The look-ahead audit: change or remove later values, and check that no earlier forecast moves."""

import tempfile
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.backtesting.real_time import TARGET_KEY, forecast_real_time
from oilcast.backtesting.walk_forward import WalkForward, get_first_fit_year, get_year
from oilcast.data.snapshot import Snapshot
from oilcast.features.builder import list_samplings
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.forecasting.targets import build_targets
from oilcast.markets.calendars import get_release_dates
from oilcast.markets.periods import DAY, STEPS_PER_YEAR, get_period_end, infer_period, to_days
from oilcast.params.series import SeriesParams
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import run_parallel, run_serially

TOLERANCE = 1e-6  # of the price; sums in another order differ by far less
CHANGED, REMOVED, UNRELEASED = "changed", "cut off", "changed, with the unreleased spot prices"


@dataclass(frozen=True)
class Probe:
    date: str
    future: str  # what was done to the later values
    forecasts: int
    moved: int
    largest: float  # the largest move, in the price's unit

    def __str__(self) -> str:
        outcome = f"{self.moved} moved, by up to {self.largest:.3g}" if self.moved else "none moved"
        return f"data after {self.date} {self.future}: of {self.forecasts} earlier forecasts, {outcome}"


def audit_look_ahead(model_spec: ModelSpec, snapshot: Snapshot, dates: int = 3) -> list[Probe]:
    """Probes at dates spread over the latest full year, and one of the real-time forecast at the last.

    Each fits and forecasts with no cache.
    """
    history = model_spec.build_history(snapshot)
    year = max(get_first_fit_year(history), int(get_year(history.dates[-1])) - 1)
    rows = np.flatnonzero(get_year(history.dates) == year)
    year_dates = history.dates[rows[rows < len(history) - 1] if len(rows) > 1 else rows]
    cuts = np.unique(year_dates[np.linspace(0.9 * (len(year_dates) - 1), 0, dates).astype(int)])
    # A few origins before each cut, and the year's last one, so that the model is shown the future.
    origin_count = max(2, STEPS_PER_YEAR[history.frequency] // (8 * min(dates, 3)))
    origins = np.concatenate(
        [*(year_dates[year_dates <= cut][-origin_count:] for cut in cuts), year_dates[-1:]]
    )
    cases = [(cut, future) for cut in cuts for future in (CHANGED, REMOVED)]
    is_delayed = (
        model_spec.series[model_spec.market].release not in (None, "same_day")
        and history.frequency == "daily"
    )
    real_time_origins = None
    # In a year's first days no price of it is released, so the real-time forecast is another year's fit's.
    if is_delayed and cuts[-1] > year_dates[0] + 14 * DAY:
        cases.append((cuts[-1], UNRELEASED))
        real_time_origins = origins[(origins <= cuts[-1]) & (origins > cuts[-1] - 14 * DAY)]

    snapshot = model_spec.select_inputs(snapshot)
    run = partial(_forecast_from_files, model_spec, origins)
    jobs = [partial(run, snapshot, real_time_origins)]
    for cut, future in cases:
        perturbed = _perturb_future(snapshot, model_spec, cut, future)
        jobs.append(partial(run, perturbed, real_time_origins if future == UNRELEASED else None))
    original, *results = track_progress(
        run_parallel(jobs), f"{model_spec.market} {model_spec.model}: audit", len(jobs)
    )
    probes = []
    for (cut, future), result in zip(cases, results, strict=True):
        mode = "real time" if future == UNRELEASED else "same day"
        expected = original[mode][original[mode].index.get_level_values("origin") <= cut]
        moves = (result[mode].reindex(expected.index) - expected).abs().fillna(np.inf).max(axis=1)
        moved_count = int((moves > TOLERANCE * history.bases[rows].mean()).sum())
        probes.append(Probe(str(cut), future, len(expected), moved_count, float(moves.max())))
    return probes


def _compute_publication_dates(values: pd.Series, series_params: SeriesParams, is_market: bool) -> np.ndarray:
    """Computed independently of the alignment, which the audit tests."""
    period, dates = infer_period(values), to_days(values.index)
    lag = 0 if is_market else series_params.lag
    counts_from_date = period == "weekly" and lag and not series_params.is_market
    return (dates if counts_from_date else get_period_end(dates, period)) + lag * DAY


def _perturb_future(snapshot: Snapshot, model_spec: ModelSpec, cut: np.datetime64, future: str) -> Snapshot:
    random, series, curves = np.random.default_rng(0), {}, {}
    for name, values in sorted(snapshot.items()):
        series_params = model_spec.series.get(name, SeriesParams())
        known_dates = _compute_publication_dates(values, series_params, name == model_spec.market)
        if future == UNRELEASED:
            known_dates = np.maximum(
                known_dates, get_release_dates(to_days(values.index), series_params.release)
            )
        if future != REMOVED:
            series[name] = values.mask(
                known_dates > cut, (values.abs() + 1) * random.uniform(1.2, 1.8, len(values))
            )
        elif (known_dates <= cut).any():
            series[name] = values[known_dates <= cut]
    for market, curve in snapshot.curves.items():
        factors = np.where(curve.dates[:, None] > cut, random.uniform(1.2, 1.8, curve.settlements.shape), 1)
        changed = replace(curve, settlements=curve.settlements * factors)
        curves[market] = curve.truncate_after(cut) if future == REMOVED else changed
    return replace(snapshot, series=series, curves=curves)


def _forecast_from_files(
    model_spec: ModelSpec, origins: np.ndarray, snapshot: Snapshot, real_time_origins: np.ndarray | None
) -> dict[str, pd.DataFrame]:
    # A model that opens data/ itself reads the altered files.
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("data").mkdir()
        if model_spec.own_code:
            for name, values in snapshot.items():
                values.rename("value").to_csv(Path("data", f"{name}.csv"), index_label="date")
        walk = WalkForward(model_spec, model_spec.build_history(snapshot), executor=run_serially)
        history = walk.history
        rows = np.flatnonzero(np.isin(history.dates, origins))
        parts = [build_targets(history, sampling, rows=rows) for sampling in list_samplings(history)]
        targets = pd.concat(parts, ignore_index=True)
        tables = {"same day": walk.forecast(targets)}
        if real_time_origins is not None:
            selected = targets[np.isin(to_days(targets["origin"]), real_time_origins)]
            tables["real time"] = forecast_real_time(walk, snapshot, selected)
    return {
        mode: table.set_index(TARGET_KEY)[["last", "mean", *QUANTILE_COLUMNS]]
        for mode, table in tables.items()
    }
