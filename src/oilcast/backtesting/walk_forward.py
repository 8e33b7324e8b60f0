"""The backtest: an expanding window, and a refit each January that serves that year's origins."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from oilcast.errors import ShortHistoryError
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.fitting import FitRequest, create_fit_jobs
from oilcast.forecasting.predictor import Predictor, build_forecast_table, load_fitted_model
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import SPAN_COLUMNS, build_targets
from oilcast.markets.periods import MIN_TRAINING_ROWS
from oilcast.models.catalog import hash_model_libraries, load_model_class
from oilcast.models.epochs import Epoch
from oilcast.params.base import Sampling
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import Executor, run_parallel
from oilcast.runtime.files import hash_values
from oilcast.runtime.fingerprint import hash_forecasting_code
from oilcast.runtime.workers import Relay

DEFAULT_YEARS = 10
WARM_UP_YEARS = 4  # earlier fits whose errors give a point model its distribution

# Models with the same inputs share the hashes of a history's earlier years, which dominate a cached backtest.
_partial_fingerprints: dict[tuple[object, ...], str] = {}


def get_year(dates: Any) -> Any:
    return np.asarray(dates, dtype="datetime64[Y]").astype(int) + 1970


def get_cutoff(year: int) -> np.datetime64:
    """The last date of a year's training data."""
    return np.datetime64(f"{year - 1:04}-12-31")


def get_default_start(history: History) -> dt.date:
    return dt.date(get_year(history.dates[-1]) - DEFAULT_YEARS, 1, 1)


def get_first_fit_year(history: History) -> int:
    """The first January with enough history before it."""
    min_rows = MIN_TRAINING_ROWS[history.frequency]
    if len(history) <= min_rows or get_year(history.dates[min_rows - 1]) == get_year(history.dates[-1]):
        raise ShortHistoryError(
            f"{history.market} has too little history: models are fitted each January, on at least "
            f"{min_rows} earlier {history.frequency} prices, and it has {len(history)} from "
            f"{history.dates[0]} to {history.dates[-1]}. Add older prices."
        )
    # Earlier forecasts must not profit from learning later that the series is a spread.
    return max(int(get_year(history.dates[min_rows - 1])) + 1, history.additive_since or 0)


@dataclass
class WalkForward:
    model_spec: ModelSpec
    history: History
    cache: Cache = field(default_factory=Cache)  # of fits
    executor: Executor = run_parallel
    one_step: bool = False  # skips the fits for later steps; the first step's forecasts are the same
    on_epoch: Callable[[int, Epoch], None] | None = None  # called in this process, with the fit's year
    states: dict[int, bytes] = field(default_factory=dict)
    _is_point: bool | None = None
    _predictors: dict[int, Predictor] = field(default_factory=dict)
    _means: dict[int, pd.DataFrame] = field(default_factory=dict)
    _training_histories: dict[int, History] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.history = self.model_spec.narrow_history(self.history)
        self.steps = 1 if self.one_step else self.history.calendar.max_steps

    def backtest(
        self,
        samplings: Sequence[Sampling],
        horizons: Sequence[int] | None = None,
        start: dt.date | None = None,
        end: dt.date | None = None,
        every_origin: bool = False,
    ) -> pd.DataFrame:
        """The forecast table for targets from `start` to `end`, which select rows and change none."""
        return self.forecast(self.list_targets(samplings, horizons, start, end, every_origin))

    def list_targets(
        self,
        samplings: Sequence[Sampling],
        horizons: Sequence[int] | None = None,
        start: dt.date | None = None,
        end: dt.date | None = None,
        every_origin: bool = False,
    ) -> pd.DataFrame:
        history = self.history
        first_year, start = get_first_fit_year(history), start or get_default_start(history)
        rows = np.arange(len(history)) if every_origin else None
        targets = pd.concat([build_targets(history, sampling, horizons, rows) for sampling in samplings])
        is_in_range = targets["target"].between(np.datetime64(start), np.datetime64(end or dt.date.max))
        targets = targets[is_in_range & (get_year(targets["origin"]) >= first_year)]
        if targets.empty:
            raise ShortHistoryError(
                f"There is nothing to forecast from {start} to {end or 'the end'}: {history.market} "
                f"can be backtested from {first_year} to {history.dates[-1]}. Change start or end."
            )
        return targets.reset_index(drop=True)

    def forecast(self, targets: pd.DataFrame) -> pd.DataFrame:
        years = get_year(targets["origin"])
        row_indices = {year: np.flatnonzero(years == year) for year in np.unique(years).tolist()}
        self.prepare_fits(row_indices)
        worker = replace(self, cache=Cache(), on_epoch=None)
        jobs = [
            partial(worker._forecast_year, year, targets.iloc[rows]) for year, rows in row_indices.items()
        ]
        values = np.concatenate(list(self.run_jobs(jobs, "forecasts")))
        order = np.argsort(np.concatenate(list(row_indices.values())))
        return build_forecast_table(self.model_spec, targets, values[order])

    def prepare_fits(self, years: Iterable[int]) -> None:
        """Compute or load the fits that these years' forecasts need."""
        years = list(years)
        self.fit(years)
        if years and self._is_point_model(years[0]):
            self.fit(sorted({earlier for year in years for earlier in self._list_warm_up_years(year)}))

    def fit(self, years: Iterable[int]) -> None:
        for year in (years := [year for year in years if year not in self.states]):
            if self.cache.directory and (state := self.cache.get(self.get_fit_key(year))):
                self.states[year] = state
        missing_years = [year for year in years if year not in self.states]
        on_epoch = Relay(self.on_epoch) if self.on_epoch else None
        requests = [
            FitRequest(
                self.model_spec,
                self.get_training_history(year),
                self.steps,
                partial(on_epoch, year) if on_epoch else None,
            )
            for year in missing_years
        ]
        states = chain.from_iterable(self.run_jobs(create_fit_jobs(requests), "fits"))
        for year, state in zip(missing_years, states, strict=True):
            self.states[year] = state
            if self.cache.directory:
                self.cache.put(self.get_fit_key(year), state)

    def get_predictor(self, year: int) -> Predictor:
        """The year's fit, with a point model's earlier out-of-sample means."""
        self.prepare_fits([year])
        if not self._is_point_model(year):
            return replace(self.load_fit(year), _errors={})  # a copy, so that its past errors are freed
        means = [self._predict_year_means(earlier) for earlier in self._list_warm_up_years(year)]
        return replace(
            self.load_fit(year), out_of_sample_means=pd.concat(means or [pd.DataFrame()]), _errors={}
        )

    def load_fit(self, year: int) -> Predictor:
        if year not in self._predictors:
            self.fit([year])
            model = load_fitted_model(self.model_spec, self.states[year])
            drivers = tuple(self.get_training_history(year).published.columns)
            self._predictors[year] = Predictor(self.model_spec, model, get_cutoff(year), drivers)
        return self._predictors[year]

    def get_training_history(self, year: int) -> History:
        if year not in self._training_histories:
            known = self.history.truncate_after(get_cutoff(year))
            if not load_model_class(self.model_spec.import_path).uses_curve:
                known = known.drop_futures()
            self._training_histories[year] = known.with_drivers(known.list_usable_drivers())
        return self._training_histories[year]

    def get_fit_key(self, year: int) -> str:
        code = hash_forecasting_code(), hash_model_libraries(self.model_spec.import_path)
        key = self.history.fingerprint, year, load_model_class(self.model_spec.import_path).uses_curve
        if key not in _partial_fingerprints:
            _partial_fingerprints[key] = self.get_training_history(year).fingerprint
        return hash_values("fit", code, self.model_spec.id, self.steps, _partial_fingerprints[key])

    def get_forecast_key(self, year: int, targets: pd.DataFrame) -> str:
        """A hash of all that the means and quantiles of one year's targets depend on."""
        if (key := (self.history.fingerprint, year)) not in _partial_fingerprints:
            _partial_fingerprints[key] = self.history.truncate_after(get_cutoff(year + 1)).fingerprint
        spans = targets[SPAN_COLUMNS].to_numpy().tobytes()
        return hash_values("forecast", self.get_fit_key(year), _partial_fingerprints[key], spans)

    def run_jobs[Result](self, jobs: Sequence[Callable[[], Result]], stage: str) -> Iterable[Result]:
        label = f"{self.model_spec.market} {self.model_spec.model}: {stage}"
        return track_progress(self.executor(jobs), label, len(jobs)) if jobs else []

    def _forecast_year(self, year: int, targets: pd.DataFrame) -> np.ndarray:
        return self.get_predictor(year).forecast(self.history, targets)

    def _is_point_model(self, year: int) -> bool:
        if self._is_point is None:
            last_row = np.array([len(self.get_training_history(year)) - 1])
            self._is_point = self.load_fit(year).predict_steps(self.history, last_row, 1).volatility is None
        return self._is_point

    def _list_warm_up_years(self, year: int) -> list[int]:
        min_rows = MIN_TRAINING_ROWS[self.history.frequency] * 0.4
        years = range(year - WARM_UP_YEARS, year + 1)
        row_counts = {earlier: self.history.count_rows_until(get_cutoff(earlier)) for earlier in years}
        return [
            earlier for earlier in years[:-1] if min_rows <= row_counts[earlier] < row_counts[earlier + 1]
        ]

    def _predict_year_means(self, year: int) -> pd.DataFrame:
        if year not in self._means:
            rows = np.flatnonzero(get_year(self.history.dates) == year)
            means = self.load_fit(year).predict_steps(self.history, rows, self.steps, {"curve"}).mean
            self._means[year] = pd.DataFrame(means, self.history.frame.index[rows])
        return self._means[year]
