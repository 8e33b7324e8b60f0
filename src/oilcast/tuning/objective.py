"""The search for a model's settings: one-step CRPS on yearly folds that end before the backtest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import RootModel

from oilcast.backtesting.outputs import encode_table
from oilcast.backtesting.sweeps import Settings
from oilcast.backtesting.walk_forward import (
    WalkForward,
    get_cutoff,
    get_default_start,
    get_first_fit_year,
    get_year,
)
from oilcast.errors import OilcastError, ShortHistoryError
from oilcast.evaluation import metrics
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import build_targets
from oilcast.models.base import Model
from oilcast.models.catalog import can_use_gpu, hash_model_libraries, load_model_class, register_model_class
from oilcast.models.epochs import Epoch
from oilcast.params import Params, parse_settings
from oilcast.params.tuning import ModelParams, Space
from oilcast.runtime.executors import run_serially
from oilcast.runtime.files import hash_path, hash_values
from oilcast.runtime.fingerprint import hash_forecasting_code
from oilcast.tuning.search import Report, Search
from oilcast.tuning.space import list_grid_points


@dataclass(frozen=True)
class ValidationCrps:
    spec: ModelSpec
    history: History  # ends with the last fold
    folds: list[int]
    # Serialized with the objective, because a worker cannot import a class defined in a notebook.
    model_class: type[Model]

    def __call__(self, settings: Settings, report: Report) -> dict[str, Any]:
        def on_epoch(year: int, epoch: Epoch) -> None:
            if year == self.folds[0]:  # one fit per trial, so that the trials' curves are comparable
                report(epoch.metrics["validation"])

        register_model_class(self.model_class)
        history, spec = self.history, self.spec.with_settings(settings)
        walk_forward = WalkForward(spec, history, Cache(), run_serially, one_step=True, on_epoch=on_epoch)
        rows = np.flatnonzero(np.isin(get_year(history.dates[:-1]), self.folds))
        table = walk_forward.forecast(build_targets(history, history.frequency, [1], rows))
        scores, years = metrics.crps(table), get_year(table["origin"])
        return {
            "loss": scores.mean(),
            **{f"crps/{year}": scores[years == year].mean() for year in np.unique(years)},
            "table": encode_table(table),
            "rmse": np.sqrt(((table["mean"] - table["actual"]) ** 2).mean()),
            "coverage_80": metrics.is_covered(table, 0.8).mean(),
            "coverage_95": metrics.is_covered(table, 0.95).mean(),
        }


def select_folds(history: History, params: Params) -> list[int]:
    """Return validation years that end a year before the backtest, at its earliest 12-month origin."""
    stop = (params.backtest.start or get_default_start(history)).year - 1
    folds = list(range(stop - params.tune.folds, stop))
    if folds[0] < get_first_fit_year(history) or not np.isin(folds, get_year(history.dates)).all():
        raise ShortHistoryError(
            f"tune.folds={params.tune.folds} validates on {folds[0]} to {folds[-1]}, which requires prices "
            f"in those years and training data before them; {history.market} starts on {history.dates[0]}. "
            "Add older prices, lower tune.folds or set a later backtest.start."
        )
    return folds


def resolve_space(spec: ModelSpec, params: Params) -> Space:
    """Return the space in params.yaml, or else the model's, without fixed settings unless all are fixed."""
    entry = params.models.get(spec.model, ModelParams())
    space = entry.space
    if not space:
        declared = load_model_class(spec.import_path).space
        default = parse_settings(RootModel[Space], declared, f"space of {spec.model}").root
        space = {name: values for name, values in default.items() if name not in entry.settings} or default
    if not space:
        raise OilcastError(
            f"{spec.model} has nothing to tune. Set models.{spec.model}.space in params.yaml, "
            "or remove its trials."
        )
    validate_space(spec, space)
    return space


def validate_space(spec: ModelSpec, space: Space) -> None:
    """Reject a setting or a value that the model would reject, before any trial runs."""
    for name, dimension in space.items():
        for value in list_grid_points(dimension):
            try:
                spec.with_settings({name: value})
            except OilcastError as error:
                raise OilcastError(f"space.{name} contains the invalid value {value!r}. {error}") from None


def create_search(spec: ModelSpec, history: History, params: Params, trials: int, cache: Cache) -> Search:
    """Raises ShortHistoryError if the history does not cover the folds."""
    space = resolve_space(spec, params)
    folds = select_folds(history, params)
    history = spec.narrow_history(history).truncate_after(get_cutoff(folds[-1] + 1))
    code = hash_forecasting_code(), hash_path(Path(metrics.__file__)), hash_path(Path(__file__))
    return Search(
        objective=ValidationCrps(spec, history, folds, load_model_class(spec.import_path)),
        space=space,
        defaults={name: spec.settings[name] for name in space},
        trials=trials,
        seed=params.seed,
        tune=params.tune,
        about=hash_values(code, hash_model_libraries(spec.import_path), spec.id, history.fingerprint, folds),
        cache=cache,
        gpu=can_use_gpu(spec.import_path),
    )
