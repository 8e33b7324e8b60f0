"""A study's access to data, model specifications, searches and fits."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from oilcast.backtesting.sweeps import Settings, Sweep
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.forecasting.specification import NO_FEATURES, ModelSpec
from oilcast.markets.periods import infer_frequency
from oilcast.params.forecasting import FeatureParams
from oilcast.params.series import SeriesParams
from oilcast.params.tuning import TuneParams
from oilcast.reporting.page import Section
from oilcast.runtime.console import print_note
from oilcast.studies.fits import FitResult, FitTask, run_fits
from oilcast.studies.protocol import SearchPlan, StudyProtocol
from oilcast.studies.results import Claim, ResultKey, Results
from oilcast.studies.searches import ValidationRmse
from oilcast.tuning.cluster import Cluster, open_executor
from oilcast.tuning.objective import validate_space
from oilcast.tuning.search import Search, TrialPrinter, run_sweeps

DATE_TOLERANCE = pd.Timedelta(days=7)  # a sample may start or end on a holiday
MIN_SAMPLE_SIZE = 200


type Findings = tuple[list[Claim], list[Section]]


@dataclass(frozen=True)
class Study[Protocol: StudyProtocol]:
    name: str
    context: Context
    protocol: Protocol
    results: Results

    def select_series(self, start_dates: Mapping[str, dt.date]) -> dict[str, pd.Series]:
        """Each series from its start date to the protocol's end. It must be daily and cover that range."""
        snapshot, end = self.context.snapshot, self.protocol.end
        samples, problems = {}, {}
        for name, start in start_dates.items():
            if name not in snapshot:
                problems[name] = "absent"
                continue
            series = snapshot[name]
            samples[name] = series.loc[pd.Timestamp(start) : pd.Timestamp(end)]
            if not _is_complete_sample(samples[name], start, end):
                first_date, last_date = pd.DatetimeIndex(series.index).date[[0, -1]]
                problems[name] = f"found {infer_frequency(series)} values, {first_date} to {last_date}"
        if problems:
            lines = [f"  {name}, {start_dates[name]} to {end}: {cause}" for name, cause in problems.items()]
            raise OilcastError(
                "\n".join([f"{self.name} requires these daily series:", *lines, *snapshot.notes])
                + f"\nRun `oilcast data fetch {' '.join(problems)}`, or `oilcast data add NAME FILE`. "
                "docs/studies.md lists the sources."
            )
        return samples

    def build_model_spec(
        self,
        model: str,
        market: str,
        settings: Settings,
        drivers: tuple[str, ...] = (),
        features: FeatureParams = NO_FEATURES,
    ) -> ModelSpec:
        """A specification that is independent of the workspace's params.yaml, with untransformed drivers."""
        series = {market: SeriesParams(role="market")}
        series |= dict.fromkeys(drivers, SeriesParams(transform="level"))
        overrides = {"seed": self.protocol.seeds[0], "series": series, "features": features, "models": {}}
        params = self.context.params.model_copy(update=overrides)
        model_spec = ModelSpec.from_params(model, market, series, params, settings)
        if "epochs" in model_spec.settings:
            return model_spec.with_settings(
                {"epochs": self.protocol.limit_count(model_spec.settings["epochs"])}
            )
        return model_spec

    def fit_tasks(self, tasks: Mapping[ResultKey, FitTask]) -> dict[ResultKey, list[FitResult]]:
        seeds = self.protocol.seeds[: self.protocol.limit_count(len(self.protocol.seeds))]
        print_note(f"{self.name}: fitting {len(tasks)} models")
        with open_executor(self.context.params) as executor:
            return run_fits(tasks, seeds, self.context.cache, executor)

    def tune_tasks(
        self, plans: Mapping[ResultKey, tuple[FitTask, SearchPlan]], fold_count: int = 1
    ) -> dict[ResultKey, FitTask]:
        """Each task with the best settings of its search. The sweeps are added to `results`."""
        fold_count = self.protocol.limit_count(fold_count)
        searches = [self._create_search(key, task, plan, fold_count) for key, (task, plan) in plans.items()]
        with Cluster(self.context.params.compute) as cluster:
            sweeps = dict(zip(plans, run_sweeps(searches, cluster, [TrialPrinter()]), strict=True))
        self.results.sweeps |= sweeps
        for sweep in sweeps.values():
            if not sweep.is_tuned:
                raise OilcastError(f"The search for {sweep.label} has no result. {sweep.reason}")
        return {key: plans[key][0].with_settings(sweep.best) for key, sweep in sweeps.items()}

    def _create_search(self, key: ResultKey, task: FitTask, plan: SearchPlan, fold_count: int) -> Search:
        """A search whose first trial has the settings of `task`."""
        validate_space(model_spec := task.model_spec, plan.space)
        folds, label = [1 if task.is_network else fold_count], " ".join(key).removesuffix(" default")
        return Search(
            objective=(objective := ValidationRmse(task, fold_count)),
            space=plan.space,
            defaults={name: model_spec.settings[name] for name in plan.space},
            trials=self.protocol.limit_count(plan.trials),
            seed=model_spec.seed,
            tune=TuneParams(sampler=plan.sampler, folds=fold_count, parallel=plan.parallel),
            about=objective.fingerprint,
            cache=self.context.cache,
            sweep=Sweep(
                model_spec.model, key.market, task.history.frequency, "rmse", folds, {}, self.name, label
            ),
        )


def _is_complete_sample(sample: pd.Series, start: dt.date, end: dt.date) -> bool:
    return (
        len(sample) >= MIN_SAMPLE_SIZE
        and infer_frequency(sample) == "daily"
        and sample.index[0] - pd.Timestamp(start) <= DATE_TOLERANCE
        and pd.Timestamp(end) - sample.index[-1] <= DATE_TOLERANCE
    )
