"""Hyperparameter searches over any objective."""

import math
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from oilcast.backtesting.sweeps import Settings, Sweep, SweepListener, Trial
from oilcast.forecasting.cache import Cache
from oilcast.params.tuning import Space, TuneParams
from oilcast.runtime.console import print_note
from oilcast.runtime.executors import count_workers
from oilcast.runtime.files import hash_path, hash_values
from oilcast.tuning import sampling, space
from oilcast.tuning.cluster import Cluster
from oilcast.tuning.journal import Journal
from oilcast.tuning.local import import_modules, run_locally
from oilcast.tuning.schedule import Schedule
from oilcast.tuning.trials import Objective

GP_SAMPLER_MODULES = ("torch", "scipy.optimize", "scipy.stats")
MAX_LOCAL_TRIALS = 150  # of all searches together
MAX_LOCAL_SECONDS = 60
TRIALS_PER_GPU_WORKER = 8


@dataclass(frozen=True)
class Search:
    objective: Objective
    space: Space
    defaults: Settings  # trial 0: a value for each name in the space
    trials: int
    seed: int
    tune: TuneParams
    about: str  # a hash of the objective's code, data and fixed settings
    cache: Cache = field(default_factory=Cache)  # stores the finished trials
    gpu: bool = False  # whether the objective can use a GPU
    sweep: Sweep = field(default_factory=lambda: Sweep("", ""))  # its labels, for listeners and the result
    batches: bool = False  # whether it gains from evaluating several trials at once
    imports: tuple[str, ...] = ()  # its slow imports, which forked workers inherit

    @cached_property
    def key(self) -> str:
        """Excludes `trials` and `tune.seconds`, so that a larger budget resumes the same search."""
        code = [hash_path(Path(str(module.__file__))) for module in (sampling, space)], version("optuna")
        method = self.tune.model_dump(exclude={"seconds"})
        return hash_values("search", code, self.about, repr(self.space), self.defaults, self.seed, method)

    @cached_property
    def sampler(self) -> sampling.Sampler:
        return sampling.Sampler(self.space, self.defaults, self.seed, self.tune)

    @property
    def is_batched(self) -> bool:
        return self.batches and not self.tune.asha  # Tune can stop only a whole batch

    def load_journal(self) -> Journal:
        sweep = replace(self.sweep, key=self.key, sampler=self.tune.sampler, seed=self.seed)
        return Journal(self.sampler, self.trials, self.cache, sweep)


class TrialPrinter(SweepListener):
    def finish_trial(self, sweep: Sweep, trial: Trial) -> None:
        result = trial["status"] if trial["loss"] is None else f"{sweep.score.upper()} {trial['loss']:.5g}"
        print_note(f"{sweep.title}: trial {trial['number']}, {result}")


def run_searches(
    searches: Sequence[Search], cluster: Cluster | None = None, listeners: Sequence[SweepListener] = ()
) -> list[list[Trial]]:
    """Return each search's trials."""
    return [sweep.trials for sweep in run_sweeps(searches, cluster, listeners)]


def run_sweeps(
    searches: Sequence[Search], cluster: Cluster | None, listeners: Sequence[SweepListener]
) -> list[Sweep]:
    """Run the trials that are not cached: on Ray Tune, or without `cluster` on forks of this process."""
    journals, unfinished = [search.load_journal() for search in searches], _list_unfinished(searches)
    if unfinished:
        resources, worker_count = _plan_workers(unfinished, cluster) if cluster else ({}, count_workers())
        batch_sizes = [
            math.ceil(search.tune.parallel / worker_count) if search.is_batched else 1 for search in searches
        ]
        objectives = [search.objective for search in searches]
        schedule = Schedule(journals, batch_sizes, listeners)
        if cluster:
            from oilcast.tuning.experiment import run_experiment

            run_experiment(objectives, schedule, resources)
        else:
            import_modules(name for search in unfinished for name in search.imports)
            run_locally(objectives, schedule)
    return list(map(_summarize_journal, journals))


def needs_ray(searches: Sequence[Search], cluster: Cluster) -> bool:
    """False for short searches on this machine's CPU, where Ray would add more time than the trials take."""
    unfinished = _list_unfinished(searches)
    if cluster.is_requested or any(search.tune.asha for search in unfinished):
        return True
    untimed = [search for search in unfinished if (search.tune.seconds or math.inf) > MAX_LOCAL_SECONDS]
    if sum(search.load_journal().max_trials for search in untimed) > MAX_LOCAL_TRIALS:
        return True
    if not any(search.gpu for search in unfinished):
        return False
    import_modules(["torch"])
    return sys.modules["torch"].cuda.device_count() > 0  # which, unlike is_available, leaves forks usable


def _list_unfinished(searches: Sequence[Search]) -> list[Search]:
    return [search for search in searches if search.load_journal().get_next_number() is not None]


def _summarize_journal(journal: Journal) -> Sweep:
    trials = journal.trials
    sweep = replace(journal.sweep, trials=trials, importance=journal.sampler.compute_importance(trials))
    if best := best_of(trials):
        return replace(sweep, best=best["settings"], best_trial=best["number"])
    return replace(sweep, reason=f"Every trial failed. Trial 0: {trials[0]['error']}")


def _plan_workers(searches: Sequence[Search], cluster: Cluster) -> tuple[dict[str, float], int]:
    """Return a worker's resources, and the number of workers that share the concurrent trials."""
    concurrency = max(search.tune.parallel for search in searches)
    is_batched = all(search.is_batched for search in searches)
    gpu_worker_count = math.ceil(concurrency / TRIALS_PER_GPU_WORKER) if is_batched else concurrency
    with ThreadPoolExecutor(1) as pool:
        if any(search.tune.sampler == "gp" for search in searches):
            pool.map(import_module, GP_SAMPLER_MODULES)  # while Ray starts
        resources = cluster.resolve_resources(gpu_worker_count, any(search.gpu for search in searches))
    if cluster.address and not resources["GPU"]:
        return resources, concurrency  # an autoscaler adds nodes only for pending trials
    return resources, cluster.count_workers(resources)


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """Return the trial with the lowest loss. A tie goes to the lower number, and so to the defaults."""
    scored = [trial for trial in trials if trial["loss"] is not None]
    return min(scored, key=lambda trial: (trial["loss"], trial["number"]), default=None)
