"""Hyperparameter searches over any objective."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from oilcast.backtesting.sweeps import Settings, Trial
from oilcast.forecasting.cache import Cache
from oilcast.params.tuning import Space, TuneParams
from oilcast.runtime.files import hash_path, hash_values
from oilcast.tuning import sampling, space
from oilcast.tuning.cluster import Cluster
from oilcast.tuning.journal import Journal

GP_SAMPLER_MODULES = ("torch", "scipy.optimize", "scipy.stats")

type Report = Callable[[float], None]
# Takes a trial's settings and a callback for each epoch's validation loss. Returns the loss, or a mapping
# of metrics that includes "loss" and may include "table", the content of a Parquet file.
type Objective = Callable[[Settings, Report], float | Mapping[str, Any]]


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

    @cached_property
    def key(self) -> str:
        """Excludes `trials` and `tune.seconds`, so that a larger budget resumes the same search."""
        code = [hash_path(Path(str(module.__file__))) for module in (sampling, space)], version("optuna")
        method = self.tune.model_dump(exclude={"seconds"})
        return hash_values("search", code, self.about, repr(self.space), self.defaults, self.seed, method)

    @cached_property
    def sampler(self) -> sampling.Sampler:
        return sampling.Sampler(self.space, self.defaults, self.seed, self.tune)

    def load_journal(self) -> Journal:
        return Journal(self.sampler, self.trials, self.cache, self.key)


def run_searches(
    searches: Sequence[Search], cluster: Cluster, on_trial: Callable[[int, Trial], None] | None = None
) -> list[list[Trial]]:
    """Return each search's trials. `on_trial` is called with a search's index and each new trial.

    The searches share workers. Ray starts only if a trial is not in the cache.
    """
    journals = [search.load_journal() for search in searches]
    if any(journal.get_next_number() is not None for journal in journals):
        concurrency = max(search.tune.parallel for search in searches)
        with ThreadPoolExecutor(1) as pool:
            if any(search.tune.sampler == "gp" for search in searches):
                pool.map(import_module, GP_SAMPLER_MODULES)  # while Ray starts
            resources = cluster.resolve_resources(concurrency, any(search.gpu for search in searches))
        from oilcast.tuning.experiment import run_experiment

        run_experiment([search.objective for search in searches], journals, concurrency, resources, on_trial)
    return [journal.trials for journal in journals]


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """Return the trial with the lowest loss. A tie goes to the lower number, and so to the defaults."""
    scored = [trial for trial in trials if trial["loss"] is not None]
    return min(scored, key=lambda trial: (trial["loss"], trial["number"]), default=None)
