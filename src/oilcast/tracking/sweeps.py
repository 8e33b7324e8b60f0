"""Sweeps as MLflow runs: a parent for each search, and a child for each trial."""

import json
import math
from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from oilcast.backtesting.sweeps import Sweep, Trial, get_table_key
from oilcast.forecasting.cache import Cache
from oilcast.runtime.files import hash_values
from oilcast.tracking.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

type PlotRenderer = Callable[[Sweep], str]

RUN_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
MAX_TAG_LENGTH = 5000
EXPERIMENT_DESCRIPTION = "Hyperparameter searches: a parent run for each search, and a child for each trial."


def publish_sweep(store: Store, sweep: Sweep, render_plots: PlotRenderer | None = None) -> None:
    """Add the runs of `sweep` that the store lacks."""
    SweepTracker(store, render_plots).log_sweep(sweep)


class SweepTracker:
    """A parent run has the status KILLED until its sweep is complete, so that none is left RUNNING."""

    def __init__(self, store: Store, render_plots: PlotRenderer | None = None) -> None:
        self.store, self.render_plots = store, render_plots
        self.cache = Cache(store.workspace.cache)
        self._parents: dict[str, Run] = {}
        self._trial_run_ids: dict[str, str] = {}

    def log_trial(self, sweep: Sweep, trial: Trial) -> str:
        """Return the trial's run id."""
        key = f"{sweep.key}-{trial['number']}"
        if key not in self._trial_run_ids:
            run = self._get_trial_run(sweep, trial, key)
            if run.data.tags.get("outcome", trial["status"]) != trial["status"]:
                self.store.client.delete_run(run.info.run_id)  # from a failed sweep that was run again
                run = self._get_trial_run(sweep, trial, key)
            if "outcome" not in run.data.tags or run.info.status != RUN_STATUSES[trial["status"]]:
                self._log_outcome(run, sweep, trial)
            self._trial_run_ids[key] = run.info.run_id
        return self._trial_run_ids[key]

    def log_sweep(self, sweep: Sweep) -> None:
        """MLflow is not imported if the embedded store already has this sweep."""
        if not sweep.trials:
            return
        content_hash = hash_values(sweep.to_dict())
        run_id = self.store.find_completed_run_id(_get_experiment_name(sweep), sweep.key)
        if run_id and self.cache.get(hash_values("published", run_id, content_hash)):
            return
        parent = self._get_parent_run(sweep)
        has_larger_budget = parent.data.metrics.get("trials", 0) > len(sweep.trials)
        if parent.data.tags.get("content") != content_hash and not has_larger_budget:
            self._log_summary(parent, sweep, [self.log_trial(sweep, trial) for trial in sweep.trials])
            self.store.log_batch(parent.info.run_id, tags={"content": content_hash})
        self.cache.put(hash_values("published", parent.info.run_id, content_hash), b"true")

    def _get_parent_run(self, sweep: Sweep) -> Run:
        if sweep.key not in self._parents:
            self._parents[sweep.key] = self.store.get_or_create_run(
                self.store.get_experiment_id(_get_experiment_name(sweep), EXPERIMENT_DESCRIPTION),
                sweep.key,
                f"{sweep.label or sweep.model} sweep",
                _build_tags(sweep, "sweep"),
                _describe_search(sweep),
            )
        return self._parents[sweep.key]

    def _get_trial_run(self, sweep: Sweep, trial: Trial, key: str) -> Run:
        parent = self._get_parent_run(sweep).info
        return self.store.get_or_create_run(
            parent.experiment_id,
            key,
            f"trial {trial['number']} of {sweep.model}",
            _build_tags(sweep, "trial") | {"mlflow.parentRunId": parent.run_id},
            f"{sweep.title}, {trial['origin']} settings: `{json.dumps(trial['settings'])}`",
        )

    def _log_outcome(self, run: Run, sweep: Sweep, trial: Trial) -> None:
        # The score comes first, because the UI's parallel coordinates open on the first metric.
        metrics: dict[str, Any] = {} if trial["loss"] is None else {sweep.score: trial["loss"]}
        metrics |= {**trial["metrics"], "loss/validation": trial["curve"]}
        tags: dict[str, Any] = {
            "trial": trial["number"],
            "origin": trial["origin"],
            "outcome": trial["status"],
        }
        if trial["error"]:
            tags["error"] = trial["error"][:MAX_TAG_LENGTH]
        if table := self.cache.find_file(get_table_key(sweep.key, trial["number"])):
            self.store.log_files(run.info.run_id, {"forecasts/folds.parquet": table})
        self.store.log_batch(run.info.run_id, trial["settings"], metrics, tags)
        self.store.finish_run(run, RUN_STATUSES[trial["status"]])

    def _log_summary(self, parent: Run, sweep: Sweep, trial_run_ids: list[str]) -> None:
        losses = [math.inf if trial["loss"] is None else trial["loss"] for trial in sweep.trials]
        metrics: dict[str, Any] = {
            f"best_{sweep.score}": list(accumulate(losses, min)),
            f"default_{sweep.score}": losses[0],
            "trials": len(losses),
            **{f"importance/{name}": value for name, value in sweep.importance.items()},
        }
        tags: dict[str, Any] = {"best": json.dumps(sweep.best)}
        files: dict[str, Any] = {"sweep.json": json.dumps(sweep.to_dict(), indent=1)}
        paragraphs = [sweep.describe_result(), _describe_search(sweep)]
        if sweep.best_trial is not None:
            tags |= {"best_trial": sweep.best_trial, "best_run_id": trial_run_ids[sweep.best_trial]}
            paragraphs.insert(1, f"Its settings: `{tags['best']}`")
            if self.render_plots:
                files["plots.html"] = self.render_plots(sweep)
        tags["mlflow.note.content"] = "\n\n".join(paragraphs)[:MAX_TAG_LENGTH]
        self.store.log_batch(parent.info.run_id, metrics=metrics, tags=tags)
        self.store.log_files(parent.info.run_id, files)
        self.store.finish_run(parent, "FINISHED" if sweep.is_tuned else "FAILED")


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
