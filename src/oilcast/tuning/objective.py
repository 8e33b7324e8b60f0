"""The search for a model's settings: one-step CRPS on yearly folds that end before the backtest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import RootModel

from oilcast.backtesting.outputs import encode_table
from oilcast.backtesting.sweeps import Settings, Sweep
from oilcast.backtesting.walk_forward import (
    WalkForward,
    get_cutoff,
    get_default_start,
    get_first_fit_year,
    get_year,
)
from oilcast.errors import FitError, OilcastError, ShortHistoryError
from oilcast.evaluation import metrics
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.fitting import FitRequest, is_batched, try_fits
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import build_targets
from oilcast.models.base import Model
from oilcast.models.catalog import can_use_gpu, hash_model_libraries, load_model_class, register_model_class
from oilcast.models.networks.base import TorchModel
from oilcast.params import Params, parse_settings
from oilcast.params.tuning import ModelParams, Space
from oilcast.runtime.executors import run_serially
from oilcast.runtime.files import hash_path, hash_values
from oilcast.runtime.fingerprint import hash_forecasting_code
from oilcast.tuning.search import Search
from oilcast.tuning.space import list_grid_points
from oilcast.tuning.trials import Report, Score


@dataclass(frozen=True)
class ValidationCrps:
    model_spec: ModelSpec
    history: History  # ends with the last fold
    folds: list[int]
    # Serialized with the objective, because a worker cannot import a class defined in a notebook.
    model_class: type[Model]
    keeps_table: bool

    def __call__(self, settings: Settings, report: Report) -> Score:
        (score,) = self.evaluate_batch([settings], [report])
        if isinstance(score, Exception):
            raise score
        return score

    def evaluate_batch(
        self, settings: Sequence[Settings], reports: Sequence[Report]
    ) -> list[Score | Exception]:
        register_model_class(self.model_class)
        model_specs = [self.model_spec.with_settings(values) for values in settings]
        # Only the first fold reports its epochs, so that the trials' curves are comparable.
        requests = [
            FitRequest(model_spec, training, 1, None if index else report)
            for model_spec, report in zip(model_specs, reports, strict=True)
            for index, training in enumerate(self.training_histories)
        ]
        fits = batched(try_fits(requests), len(self.folds), strict=True)
        return list(map(self._score_fits, model_specs, fits, strict=True))

    @cached_property
    def training_histories(self) -> list[History]:
        return list(map(WalkForward(self.model_spec, self.history).get_training_history, self.folds))

    @cached_property
    def targets(self) -> pd.DataFrame:
        rows = np.flatnonzero(np.isin(get_year(self.history.dates[:-1]), self.folds))
        return build_targets(self.history, self.history.frequency, [1], rows)

    def _score_fits(self, model_spec: ModelSpec, fits: Sequence[bytes | FitError]) -> Score | Exception:
        walk_forward = WalkForward(model_spec, self.history, executor=run_serially, one_step=True)
        for year, fit in zip(self.folds, fits, strict=True):
            if isinstance(fit, FitError):
                return fit
            walk_forward.states[year] = fit
        try:
            table = walk_forward.forecast(self.targets)
        except OilcastError as error:
            return error
        scores, years = metrics.crps(table), get_year(table["origin"])
        return {
            "loss": scores.mean(),
            **{f"crps/{year}": scores[years == year].mean() for year in np.unique(years)},
            "table": encode_table(table) if self.keeps_table else None,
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


def resolve_space(model_spec: ModelSpec, params: Params) -> Space:
    """Return the space in params.yaml, or else the model's, without fixed settings unless all are fixed."""
    entry = params.models.get(model_spec.model, ModelParams())
    space = entry.space
    if not space:
        declared = load_model_class(model_spec.import_path).space
        default = parse_settings(RootModel[Space], declared, f"space of {model_spec.model}").root
        space = {name: values for name, values in default.items() if name not in entry.settings} or default
    if not space:
        raise OilcastError(
            f"{model_spec.model} has nothing to tune. Set models.{model_spec.model}.space in params.yaml, "
            "or remove its trials."
        )
    validate_space(model_spec, space)
    return space


def validate_space(model_spec: ModelSpec, space: Space) -> None:
    """Reject a setting or a value that the model would reject, before any trial runs."""
    for name, dimension in space.items():
        for value in list_grid_points(dimension):
            try:
                model_spec.with_settings({name: value})
            except OilcastError as error:
                raise OilcastError(f"space.{name} contains the invalid value {value!r}. {error}") from None


def create_search(
    model_spec: ModelSpec, history: History, params: Params, trials: int, cache: Cache
) -> Search:
    """Raises ShortHistoryError if the history does not cover the folds."""
    space = resolve_space(model_spec, params)
    folds = select_folds(history, params)
    history = model_spec.narrow_history(history).truncate_after(get_cutoff(folds[-1] + 1))
    code = hash_forecasting_code(), hash_path(Path(metrics.__file__)), hash_path(Path(__file__))
    model_class = load_model_class(model_spec.import_path)
    fixed = params.models.get(model_spec.model, ModelParams()).settings
    return Search(
        objective=ValidationCrps(
            model_spec, history, folds, model_class, keeps_table=cache.directory is not None
        ),
        space=space,
        defaults={name: model_spec.settings[name] for name in space},
        trials=trials,
        seed=params.seed,
        tune=params.tune,
        about=hash_values(
            code, hash_model_libraries(model_spec.import_path), model_spec.id, history.fingerprint, folds
        ),
        cache=cache,
        gpu=can_use_gpu(model_spec.import_path),
        sweep=Sweep(model_spec.model, model_spec.market, history.frequency, folds=folds, fixed=fixed),
        batches=is_batched(model_spec),
        imports=("pytorch_lightning",) if issubclass(model_class, TorchModel) else (),
    )
