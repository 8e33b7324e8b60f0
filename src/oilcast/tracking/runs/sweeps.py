"""Sweeps as MLflow runs: a parent for each search, and a child for each trial."""

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import TYPE_CHECKING

from oilcast.backtesting.sweeps import Sweep, Trial, get_table_key
from oilcast.backtesting.walk_forward import get_cutoff
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.models.epochs import Epoch
from oilcast.runtime.files import hash_values
from oilcast.tracking.runs.datasets import log_dataset
from oilcast.tracking.runs.progress import ProgressLog, rename_curves
from oilcast.tracking.store import DESCRIPTION_TAG, MetricValue, RunStatus, Store

if TYPE_CHECKING:
    from mlflow.entities import Run

type PlotRenderer = Callable[[Sweep], str]
type HistoryLoader = Callable[[str], History]  # by market

RUN_STATUSES: dict[str, RunStatus] = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
EXPERIMENT_DESCRIPTION = "Hyperparameter searches: a parent run for each search, and a child for each trial."


def publish_sweep(
    store: Store,
    sweep: Sweep,
    render_plots: PlotRenderer | None = None,
    load_history: HistoryLoader | None = None,
) -> None:
    """Add the runs of `sweep` that the store lacks."""
    with SweepTracker(store, render_plots, load_history) as tracker:
        tracker.log_sweep(sweep)


class SweepTracker(AbstractContextManager):
    """A SweepListener. Call `log_sweep` for each sweep before the exit, which marks open runs as KILLED."""

    def __init__(
        self,
        store: Store,
        render_plots: PlotRenderer | None = None,
        load_history: HistoryLoader | None = None,
    ) -> None:
        self.store, self.render_plots, self.load_history = store, render_plots, load_history
        self._cache, self._progress = Cache(store.workspace.cache), ProgressLog(store)
        self._parents: dict[str, Run] = {}  # by sweep key
        self._trial_runs: dict[str, Run] = {}  # by trial key, as are the next two
        self._outcomes: dict[str, str] = {}
        self._streamed_keys: set[str] = set()

    def __exit__(self, *exception: object) -> None:
        self._progress.__exit__(*exception)

    def start_trial(self, sweep: Sweep, trial: Trial) -> None:
        self._progress.open_run(self._create_trial_run(sweep, trial).info.run_id)
        self._progress.flush_if_due()

    def record_epoch(self, sweep: Sweep, number: int, epoch: Epoch) -> None:
        self._streamed_keys.add(key := f"{sweep.key}-{number}")
        run_id = self._trial_runs[key].info.run_id
        self._progress.defer_errors(lambda: self._progress.record_epoch(run_id, epoch))

    def finish_trial(self, sweep: Sweep, trial: Trial) -> None:
        self._open_parent_run(sweep)
        key = f"{sweep.key}-{trial['number']}"
        if self._outcomes.get(key) == trial["status"]:
            return
        run = self._trial_runs.get(key)
        if run is None or not self._progress.is_open(run.info.run_id):
            run = self._create_trial_run(sweep, trial)
        # The score comes first, because the UI's parallel coordinates open on the first metric.
        metrics: dict[str, MetricValue] = {} if trial["loss"] is None else {sweep.score: trial["loss"]}
        metrics |= trial["metrics"]
        if key not in self._streamed_keys:
            metrics |= rename_curves(trial.get("curves") or {"validation": trial["curve"]})
        if table := self._cache.find_file(get_table_key(sweep.key, trial["number"])):
            self.store.log_files(run.info.run_id, {"forecasts/folds.parquet": table})
        tags = {"outcome": trial["status"]} | ({"error": trial["error"]} if trial["error"] else {})
        self._progress.close_run(run.info.run_id)
        self.store.log_batch(run.info.run_id, trial["settings"], metrics, tags)
        # A trial from outputs/tune has no times, and the time that it takes to log is not its duration.
        duration_seconds = trial.get("end_time", 0) - trial.get("start_time", 0)
        self.store.finish_run(run, RUN_STATUSES[trial["status"]], duration_seconds)
        self._outcomes[key] = trial["status"]

    def log_sweep(self, sweep: Sweep) -> None:
        """MLflow is not imported if the embedded store already has this sweep."""
        if not sweep.trials:
            return
        content_hash = hash_values([[trial["loss"], trial["status"]] for trial in sweep.trials])
        run_id = self.store.find_completed_run_id(_get_experiment_name(sweep), sweep.key)
        if run_id and self._cache.get(hash_values("published", run_id, content_hash)):
            return
        parent = self._open_parent_run(sweep)
        has_larger_budget = parent.data.metrics.get("trials", 0) > len(sweep.trials)
        if parent.data.tags.get("content") != content_hash and not has_larger_budget:
            for trial in sweep.trials:
                self.finish_trial(sweep, trial)
            self._log_summary(parent, sweep, content_hash)
        self._progress.close_run(parent.info.run_id)
        status = "FINISHED" if sweep.is_tuned else "FAILED"
        end_times = [1000 * trial.get("end_time", 0) for trial in sweep.trials]
        end_time = max(parent.info.start_time, parent.info.end_time or 0, *end_times)
        self.store.client.set_terminated(parent.info.run_id, status, round(end_time))
        self._cache.put(hash_values("published", parent.info.run_id, content_hash), b"true")

    def _open_parent_run(self, sweep: Sweep) -> Run:
        if sweep.key in self._parents:
            return self._parents[sweep.key]
        experiment_id = self.store.get_experiment_id(_get_experiment_name(sweep), EXPERIMENT_DESCRIPTION)
        name, tags = f"{sweep.label or sweep.model} sweep", _build_tags(sweep, "sweep")
        parent = self.store.get_or_create_run(experiment_id, sweep.key, name, tags, _describe_search(sweep))
        self._parents[sweep.key], run_id, client = parent, parent.info.run_id, self.store.client
        client.update_run(run_id, "RUNNING")
        self._progress.open_run(run_id, with_system_metrics=True)
        for run in client.search_runs([experiment_id], f"tags.`mlflow.parentRunId` = '{run_id}'"):
            self._trial_runs[key := run.data.tags["key"]] = run
            if run.info.status == RUN_STATUSES.get(outcome := run.data.tags.get("outcome", "")):
                self._outcomes[key] = outcome
        return parent

    def _create_trial_run(self, sweep: Sweep, trial: Trial) -> Run:
        """Replaces the run of an earlier attempt, which was interrupted or had another outcome."""
        parent, key = self._open_parent_run(sweep).info, f"{sweep.key}-{trial['number']}"
        if previous := self._trial_runs.get(key):
            self._progress.close_run(previous.info.run_id)
            self.store.client.delete_run(previous.info.run_id)
            self._outcomes.pop(key, None)
            self._streamed_keys.discard(key)
        tags = _build_tags(sweep, "trial") | {
            "mlflow.parentRunId": parent.run_id,
            "trial": str(trial["number"]),
            "origin": trial["origin"],
            DESCRIPTION_TAG: f"{sweep.title}, {trial['origin']} settings: `{json.dumps(trial['settings'])}`",
        }
        name = f"trial {trial['number']} of {sweep.model}"
        self._trial_runs[key] = self.store.create_run(
            parent.experiment_id, key, name, tags, trial.get("start_time")
        )
        return self._trial_runs[key]

    def _log_summary(self, parent: Run, sweep: Sweep, content_hash: str) -> None:
        losses = [math.inf if trial["loss"] is None else trial["loss"] for trial in sweep.trials]
        metrics: dict[str, MetricValue] = {
            f"best_{sweep.score}": list(accumulate(losses, min)),
            f"default_{sweep.score}": losses[0],
            "trials": len(losses),
            **{f"importance/{name}": value for name, value in sweep.importance.items()},
        }
        tags: dict[str, object] = {"best": json.dumps(sweep.best), "content": content_hash}
        files = {"sweep.json": json.dumps(sweep.to_dict(), indent=1)}
        paragraphs = [sweep.describe_result(), _describe_search(sweep)]
        if sweep.best_trial is not None:
            best_run = self._trial_runs[f"{sweep.key}-{sweep.best_trial}"]
            tags |= {"best_trial": sweep.best_trial, "best_run_id": best_run.info.run_id}
            paragraphs.insert(1, f"Its settings: `{tags['best']}`")
            if self.render_plots:
                files["plots.html"] = self.render_plots(sweep)
        if self.load_history:
            history = self.load_history(sweep.market).truncate_after(get_cutoff(max(sweep.folds) + 1))
            log_dataset(self.store, parent.info.run_id, history)
        self.store.log_files(parent.info.run_id, files)
        self.store.log_batch(
            parent.info.run_id, None, metrics, tags | {DESCRIPTION_TAG: "\n\n".join(paragraphs)}
        )


def _get_experiment_name(sweep: Sweep) -> str:
    return f"{sweep.study or sweep.market}-sweeps"


def _build_tags(sweep: Sweep, kind: str) -> dict[str, str]:
    tags = {name: str(sweep[name]) for name in ("market", "model", "sampling", "sampler", "seed")}
    return tags | {"kind": kind, "sweep": sweep.key, "folds": " ".join(map(str, sweep.folds))}


def _describe_search(sweep: Sweep) -> str:
    folds = "its training data" if sweep.study else f"{sweep.folds[0]} to {sweep.folds[-1]}"
    return (
        f"A search for the settings of {sweep.model} on {sweep.market}, with the {sweep.sampler} sampler. "
        f"It minimizes the one-step validation {sweep.score.upper()} on {folds}. Trial 0 has the defaults."
    )
