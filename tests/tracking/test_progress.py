"""What MLflow holds while a backtest or a search is running, and afterwards."""

import time
from dataclasses import replace

import pytest
from workspaces import make_workspace, open_registry, run_stages, set_models

from oilcast.backtesting.sweeps import Sweep
from oilcast.models.epochs import Epoch
from oilcast.tracking.runs.progress import ProgressLog
from oilcast.tracking.runs.sweeps import SweepTracker

SWEEP = Sweep("lstm", "brent", folds=[2013], key="key")
REPORTING_MODEL = """
from oilcast.models.epochs import Epoch
from oilcast.models.naive import NoChange

class Reporting(NoChange):
    def fit(self, history, steps):
        super().fit(history, steps)
        self.curves = {"train": [0.5, 0.25], "val/hit@1": [0.1, 0.2]}
        for index in range(2) if self._on_epoch else ():
            self._on_epoch(Epoch(index, {name: values[index] for name, values in self.curves.items()}))
"""


@pytest.fixture(autouse=True)
def no_buffering(monkeypatch):
    monkeypatch.setattr("oilcast.tracking.runs.progress.FLUSH_INTERVAL_SECONDS", 0)


@pytest.fixture
def store(tmp_path):
    return open_registry(make_workspace(tmp_path)).store


def get_runs(store, experiment="brent-sweeps"):
    runs = store.client.search_runs([store.get_experiment_id(experiment)])
    assert len({run.info.run_name for run in runs}) == len(runs)
    return {run.info.run_name: run for run in runs}


def get_curve(store, run, name):
    return [(point.step, point.value) for point in store.client.get_metric_history(run.info.run_id, name)]


def make_trial(number, start_time):
    trial = {"number": number, "settings": {"hidden": 8}, "origin": "random", "start_time": start_time}
    return trial | {"status": "running", "loss": None, "error": None, "metrics": {}, "curve": []}


def test_trials_appear_while_they_run_and_keep_their_true_duration(store):
    trial = make_trial(0, time.time() - 100)
    with SweepTracker(store) as tracker:
        tracker.start_trial(SWEEP, trial)
        tracker.record_epoch(SWEEP, 0, Epoch(0, {"validation": 0.7, "hit_rate": 0.5}))
        runs = get_runs(store)
        assert {run.info.status for run in runs.values()} == {"RUNNING"}
        assert runs["trial 0 of lstm"].data.metrics == {"loss/validation": 0.7, "hit_rate": 0.5}
        assert runs["lstm sweep"].data.metrics["system/system_memory_usage_megabytes"] > 0
        trial |= {"status": "finished", "loss": 0.6, "end_time": trial["start_time"] + 42}
        tracker.finish_trial(SWEEP, trial | {"curves": {"validation": [0.7]}})
        tracker.log_sweep(replace(SWEEP, trials=[trial], best_trial=0, best={"hidden": 8}))
    runs = get_runs(store)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    run = runs["trial 0 of lstm"]
    assert run.info.end_time - run.info.start_time == 42_000
    assert get_curve(store, run, "loss/validation") == [(0, 0.7)]


def test_interrupted_trial_is_killed_and_its_retry_replaces_it(store):
    for loss in (0.9, 0.8):
        with pytest.raises(KeyboardInterrupt), SweepTracker(store) as tracker:
            tracker.start_trial(SWEEP, make_trial(0, time.time()))
            tracker.record_epoch(SWEEP, 0, Epoch(0, {"train": loss}))
            raise KeyboardInterrupt
        runs = get_runs(store)
        assert {run.info.status for run in runs.values()} == {"KILLED"}
        assert get_curve(store, runs["trial 0 of lstm"], "loss/train") == [(0, loss)]


def test_backtest_streams_its_epochs_to_the_run_that_gets_its_scores(workspace_root, monkeypatch):
    (workspace_root / "reporting_model.py").write_text(REPORTING_MODEL)
    set_models(workspace_root, reporting={"class": "reporting_model.Reporting"})
    store, observed = open_registry(workspace_root).store, []
    flush = ProgressLog.flush_if_due

    def flush_and_observe(progress):
        flush(progress)
        observed.append(get_runs(store, "brent")["reporting"])

    monkeypatch.setattr(ProgressLog, "flush_if_due", flush_and_observe)
    run_stages(workspace_root)
    first, run = observed[0], get_runs(store, "brent")["reporting"]
    assert (first.info.status, first.data.metrics["fit_2012/loss/train"]) == ("RUNNING", 0.5)
    assert "system/cpu_utilization_percentage" in first.data.metrics
    assert (run.info.status, run.info.run_id) == ("FINISHED", first.info.run_id)
    assert (
        get_curve(store, run, "val/hit_1")
        == get_curve(store, run, "fit_2015/val/hit_1")
        == [(0, 0.1), (1, 0.2)]
    )
    assert run.data.metrics["daily/h1/crps_skill_no_change"] == pytest.approx(0, abs=1e-6)


def test_store_failure_during_training_is_not_recorded_as_a_failed_model(workspace_root, monkeypatch):
    def raise_error(progress):
        raise OSError("the store is unreachable")

    (workspace_root / "reporting_model.py").write_text(REPORTING_MODEL)
    set_models(workspace_root, reporting={"class": "reporting_model.Reporting"})
    monkeypatch.setattr(ProgressLog, "flush_if_due", raise_error)
    with pytest.raises(OSError, match="unreachable"):
        run_stages(workspace_root)
    assert not (workspace_root / "outputs" / "backtests" / "reporting" / "fits.json").exists()
