"""The next trial's settings, as a pure function of the seed and a fixed set of earlier trials."""

import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import GPSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from oilcast.backtesting.sweeps import Settings, Trial, TrialOrigin
from oilcast.models.networks.base import isolate_torch
from oilcast.params.tuning import Range, Space, TuneParams
from oilcast.tuning.space import (
    Dimension,
    count_points,
    is_in_space,
    is_integer_range,
    list_grid_points,
    round_value,
)

STARTUP_TRIAL_COUNT = 4  # the defaults and three random trials
MIN_IMPORTANCE_TRIAL_COUNT = 8
# A wider integer range is sampled as real numbers and rounded: GPSampler's discrete line search is slow.
MAX_DISCRETE_VALUE_COUNT = 16


class Sampler:
    def __init__(self, space: Space, defaults: Settings, seed: int, tune: TuneParams) -> None:
        self.defaults, self.seed, self.tune = defaults, seed, tune
        self.space: Space = {
            name: dimension
            if isinstance(dimension, Range) and tune.sampler != "grid"
            else list_grid_points(dimension)
            for name, dimension in space.items()
        }
        self.distributions = {name: _to_distribution(dimension) for name, dimension in self.space.items()}

    def count_distinct_trials(self) -> int:
        return count_points(self.space) + (not is_in_space(self.defaults, self.space))

    def get_origin(self, number: int) -> TrialOrigin:
        if number == 0:
            return "default"
        if self.tune.sampler == "grid":
            return "grid"
        return "random" if self.tune.sampler == "random" or number < STARTUP_TRIAL_COUNT else "guided"

    def count_required_results(self, number: int) -> int:
        """Trial `number` depends on exactly this many results, so completion order cannot affect it."""
        if self.get_origin(number) != "guided":
            return 0
        return max(STARTUP_TRIAL_COUNT, number - self.tune.parallel + 1)

    def suggest_settings(self, previous: Sequence[Settings], results: Sequence[Trial]) -> Settings:
        """Return settings that are not in `previous`, whose first entries have `results`."""
        if not previous:
            return dict(self.defaults)
        seed = int(np.random.SeedSequence([self.seed, len(previous)]).generate_state(1)[0])
        # GPSampler uses torch, whose idle threads would spin on the cores that the trials need.
        uses_torch = self.tune.sampler == "gp" and results
        with _silence_optuna(), isolate_torch(seed) if uses_torch else nullcontext():
            study = optuna.create_study(sampler=RandomSampler(seed))
            if losses := _impute_losses(results):
                sampler_class = GPSampler if self.tune.sampler == "gp" else TPESampler
                study.sampler = sampler_class(seed=seed, n_startup_trials=1)
                self._add_trials(study, previous, losses)
            settings = self._sample_settings(study)
            study.sampler = RandomSampler((seed + 1) % 2**32)
            while settings in previous:
                settings = self._sample_settings(study)
        return settings

    def compute_importance(self, trials: Sequence[Trial]) -> dict[str, float]:
        """Return each setting's PED-ANOVA importance, or nothing if too few trials have a loss."""
        scored = [
            trial
            for trial in trials
            if trial["loss"] is not None and is_in_space(trial["settings"], self.space)
        ]
        if len(scored) < MIN_IMPORTANCE_TRIAL_COUNT or len({trial["loss"] for trial in scored}) == 1:
            return {}
        with _silence_optuna():
            study = optuna.create_study()
            self._add_trials(study, [trial["settings"] for trial in scored], _impute_losses(scored))
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            importances = optuna.importance.get_param_importances(study, evaluator=evaluator)
        return {name: round(float(importance), 4) for name, importance in importances.items()}

    def _add_trials(self, study: optuna.Study, previous: Sequence[Settings], losses: Sequence[float]) -> None:
        """Trials without a loss are added as running, so that the sampler avoids their neighborhood."""
        for number, settings in enumerate(previous):
            if is_in_space(settings, self.space):
                params = {
                    name: dimension.index(settings[name]) if isinstance(dimension, list) else settings[name]
                    for name, dimension in self.space.items()
                }
                loss = losses[number] if number < len(losses) else None
                state = TrialState.RUNNING if loss is None else TrialState.COMPLETE
                study.add_trial(
                    create_trial(state=state, value=loss, params=params, distributions=self.distributions)
                )

    def _sample_settings(self, study: optuna.Study) -> Settings:
        params = study.ask(self.distributions).params
        return {
            name: dimension[params[name]]
            if isinstance(dimension, list)
            else round_value(params[name], dimension)
            for name, dimension in self.space.items()
        }


def _impute_losses(results: Sequence[Trial]) -> list[float]:
    """Give failed and stopped trials the worst loss, and cap outliers, which would dominate the surrogate."""
    losses = [trial["loss"] for trial in results if trial["loss"] is not None]
    if not losses:
        return []
    best, median = min(losses), float(np.median(losses))
    cap = min(max(losses), median + 10 * (median - best)) if median > best else max(losses)
    return [cap if trial["loss"] is None else min(trial["loss"], cap) for trial in results]


def _to_distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution(range(len(dimension)))  # by index, since Optuna accepts only scalars
    if is_integer_range(dimension):
        if dimension.high - dimension.low < MAX_DISCRETE_VALUE_COUNT:
            return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
        return FloatDistribution(dimension.low - 0.499, dimension.high + 0.499, log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


@contextmanager
def _silence_optuna() -> Generator[None]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        yield
