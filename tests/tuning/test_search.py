"""Searches on one local Ray with two logical GPUs. Objectives are closures, which Ray serializes by value."""

import datetime as dt
import os
import signal
import time
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from simulated import PARAMS, simulate_oil_markets

from oilcast.backtesting.sweeps import SweepListener
from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, OilcastError
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.epochs import Epoch
from oilcast.params import load_params
from oilcast.params.forecasting import BacktestParams
from oilcast.params.tuning import ComputeParams, Range, TuneParams
from oilcast.runtime.executors import run_parallel
from oilcast.tuning import local
from oilcast.tuning.cluster import MAX_RETRIES, Cluster, open_executor
from oilcast.tuning.objective import create_search
from oilcast.tuning.search import Search, best_of, run_searches


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, Cluster(ComputeParams()) as cluster:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 2}')
        cluster.resolve_resources()
        yield cluster


def make_search(objective, trial_count, space=None, **tune):
    space = space or {"x": Range(low=0.0, high=1.0)}
    return Search(
        objective, space, {"x": 0.9}, trial_count, 7, TuneParams(**{"sampler": "tpe"} | tune), "test"
    )


class Listener(SweepListener):
    def __init__(self, **methods):
        vars(self).update(methods)


def list_connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def list_outcomes(trials):
    return [(trial["number"], trial["settings"], trial["loss"]) for trial in trials]


def test_local_instance_listens_only_on_loopback(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    connections = [connection for process in processes for connection in list_connections(process)]
    hosts = {ip_address(entry.laddr.ip) for entry in connections if entry.status == psutil.CONN_LISTEN}
    assert hosts and all(host.is_loopback for host in hosts), hosts


@pytest.fixture(autouse=True)
def limit_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)


@pytest.fixture(params=["ray", "forks"])
def backend(request, cluster):
    return cluster if request.param == "ray" else None


def test_trials_are_independent_of_timing_and_interruption_and_reuse_workers(backend, tmp_path):
    def make_delayed_search(delays_low_values):
        def compute_loss(settings, report):
            time.sleep(0.2 * (delays_low_values == (settings["x"] < 0.5)))
            return {"loss": (settings["x"] - 0.3) ** 2, "pid": os.getpid()}

        return make_search(compute_loss, 10)

    def interrupt_search(sweep, trial):
        if trial["number"] >= 4:
            raise InterruptedError

    cached = replace(make_delayed_search(True), cache=Cache(tmp_path))
    with pytest.raises(InterruptedError):
        run_searches([cached], backend, [Listener(finish_trial=interrupt_search)])
    saved_numbers, new_trials = set(cached.load_journal().finished), []
    resumed, uninterrupted = run_searches(
        [cached, replace(make_delayed_search(False), about="other delays")],
        backend,
        [Listener(finish_trial=lambda *arguments: new_trials.append(arguments))],
    )

    assert list_outcomes(resumed) == list_outcomes(uninterrupted) and resumed[0]["settings"] == {"x": 0.9}
    assert 4 <= len(saved_numbers) < 10
    new_numbers = [trial["number"] for sweep, trial in new_trials if sweep.key == cached.key]
    assert sorted([*saved_numbers, *new_numbers]) == list(range(10))
    assert len({trial["metrics"]["pid"] for _, trial in new_trials}) <= 2

    infeasible = Cluster(ComputeParams(cpus=999))  # a finished search requests no resources
    assert run_searches([cached, replace(cached, trials=5)], infeasible) == [resumed, resumed[:5]]
    assert replace(cached, trials=11).load_journal().get_next_number() == 10
    for change in ({"seed": 8}, {"about": "other"}):
        assert replace(cached, **change).load_journal().finished == {}


def test_failures_are_recorded_and_dead_workers_are_replaced(backend, tmp_path):
    def compute_loss(settings, report):
        behavior = settings["x"]
        with (tmp_path / str(behavior)).open("a") as log:
            attempt_count = log.tell()
            log.write(".")
        if behavior == "always dies" or (behavior == "dies once" and not attempt_count):
            os._exit(1)
        return 1 / 0 if behavior == "raises" else float("nan") if behavior == "nan" else os.getpid()

    def kill_idle_worker(sweep, trial):
        if (sweep.key, trial["number"]) == (mixed.key, 0):
            os.kill(int(trial["loss"]), signal.SIGKILL)

    mixed = make_search(compute_loss, 9, {"x": ["raises", "nan", "dies once", "always dies"]})
    failing = replace(make_search(lambda *_: float("inf"), 5), cache=Cache(tmp_path / "cache"))
    mixed_trials, failed_trials = run_searches(
        [mixed, failing], backend, [Listener(finish_trial=kill_idle_worker)]
    )

    trials = {trial["settings"]["x"]: trial for trial in mixed_trials}
    assert trials[0.9]["status"] == trials["dies once"]["status"] == "finished"
    assert "ZeroDivisionError" in trials["raises"]["error"] and "loss=nan" in trials["nan"]["error"]
    assert "died" in trials["always dies"]["error"]
    attempt_counts = {name: len((tmp_path / str(name)).read_text()) for name in trials}
    # One of its attempts may have been assigned to the killed worker.
    assert attempt_counts.pop("always dies") in (MAX_RETRIES, MAX_RETRIES + 1)
    assert attempt_counts == {0.9: 1, "raises": 1, "nan": 1, "dies once": 2}
    assert len(failed_trials) == 5 and best_of(failed_trials) is None
    assert failing.load_journal().finished == {}


def test_ray_forks_and_one_process_give_the_same_network_trials(cluster, monkeypatch):
    series = simulate_oil_markets(1500)
    tune = TuneParams(folds=2, parallel=4)
    params = PARAMS.model_copy(update={"backtest": BacktestParams(start=dt.date(2016, 1, 1)), "tune": tune})
    model_spec = ModelSpec.from_params("student_lstm", "wti", series, params, {"epochs": 2, "window": 4})
    search = create_search(model_spec, model_spec.build_history(Snapshot(series)), params, 8, Cache())

    def list_results(backend):
        (trials,) = run_searches([search], backend)
        assert len({trial["start_time"] for trial in trials}) < len(trials)  # some shared a batch
        return [(trial["settings"], trial["loss"], trial["curves"]) for trial in trials]

    expected = list_results(cluster)
    assert all(loss and len(curves["train"]) == 2 for _, loss, curves in expected)
    assert list_results(None) == expected
    monkeypatch.setattr(local, "can_fork", lambda: False)
    assert list_results(None) == expected


def test_epochs_arrive_while_a_trial_runs_and_its_times_are_true(backend, tmp_path):
    def train_model(settings, report):
        start_time = time.time()
        while not (tmp_path / "received").exists():
            report(Epoch(0, {"validation": 2.0, "accuracy": 0.5}))
            time.sleep(0.05)
        return {"loss": 1.0, "start": start_time, "end": time.time()}

    def record_epoch(sweep, number, epoch):
        events.append(epoch.metrics)
        (tmp_path / "received").touch()

    events = []
    listener = Listener(
        start_trial=lambda _, trial: events.append(trial["status"]), record_epoch=record_epoch
    )
    ((trial,),) = run_searches([make_search(train_model, 1)], backend, [listener])
    assert events[:2] == ["running", {"validation": 2.0, "accuracy": 0.5}]
    assert trial["start_time"] <= trial["metrics"]["start"] < trial["metrics"]["end"] <= trial["end_time"]
    assert set(trial["curves"]["accuracy"]) == {0.5}


def test_trials_and_jobs_read_files_relative_to_the_working_directory(cluster, tmp_path, monkeypatch):
    def read_loss(settings, report):
        return float(Path(f"{settings['x']}.txt").read_text())

    monkeypatch.chdir(tmp_path)
    Path("0.9.txt").write_text("3")
    ((present, missing),) = run_searches([make_search(read_loss, 2, {"x": ["absent"]})], cluster)
    assert (
        present["loss"] == 3 and "FileNotFoundError" in missing["error"] and "absent.txt" in missing["error"]
    )
    assert list(cluster.run_jobs([Path("0.9.txt").read_text])) == ["3"]


def test_asha_stops_weak_trials_and_a_timeout_ends_a_search(cluster, tmp_path):
    def train_model(settings, report):
        for epoch in range(1, 9):
            report(settings["x"] + 1 / epoch)
        return settings["x"]

    timed = replace(make_search(train_model, 1000, seconds=1e-9, parallel=1), cache=Cache(tmp_path))
    halving = make_search(train_model, 12, sampler="random", asha=True, parallel=1)
    trials, timed_trials = run_searches([halving, timed], cluster)

    stopped = [trial for trial in trials if trial["status"] == "stopped"]
    assert len(stopped) >= 3 and all(trial["loss"] is None and trial["curve"] for trial in stopped)
    assert sum(len(trial["curve"]) for trial in trials) < 12 * 8 * 0.8
    assert trials[0]["status"] == "finished" and len(trials[0]["curve"]) == 8
    assert best_of(trials)["loss"] == min(trial["settings"]["x"] for trial in trials)
    assert [len(trial["curve"]) for trial in timed_trials] == [8]
    assert timed.load_journal().get_next_number() is None


def test_concurrency_above_the_cpu_count_completes_on_the_same_workers(cluster):
    search = make_search(lambda settings, report: {"loss": settings["x"], "pid": os.getpid()}, 12, parallel=5)
    (trials,) = run_searches([search], cluster)
    assert len(trials) == 12 and len({trial["metrics"]["pid"] for trial in trials}) <= 2


def test_workers_have_the_priority_of_the_driver(cluster):
    assert list(cluster.run_jobs([lambda: os.nice(0)])) == [os.nice(0)]


def test_gpus_are_divided_and_infeasible_requests_are_rejected(cluster):
    fractions = [cluster.resolve_resources(concurrency, gpu=True)["GPU"] for concurrency in (1, 2, 4, 5)]
    assert fractions == [1, 1, 0.5, 0.3333]
    assert cluster.resolve_resources(2)["GPU"] == 0
    assert Cluster(ComputeParams(gpus=0)).resolve_resources(2, gpu=True)["GPU"] == 0
    for request in ({"cpus": 3}, {"gpus": 3}, {"gpus": 1.5}):
        with pytest.raises(OilcastError, match=r"compute\.gpus"):
            run_searches([make_search(None, 1)], Cluster(ComputeParams(**request)))

    def get_visible_devices():
        return os.environ["CUDA_VISIBLE_DEVICES"]

    assert list(cluster.run_jobs([get_visible_devices])) == [""]
    assert next(cluster.run_jobs([get_visible_devices], gpu=True)) in ("0", "1")


def test_jobs_return_in_order_and_raise_their_own_errors(cluster, tmp_path):
    def exit_once():
        if not (tmp_path / "exited").exists():
            (tmp_path / "exited").touch()
            os._exit(1)
        return "second"

    def raise_fit_error():
        raise FitError("It did not converge.")

    params = load_params()
    with open_executor(params) as executor:
        assert executor is run_parallel
    # Ray is already running, so the address is not used.
    with open_executor(
        params.model_copy(update={"compute": ComputeParams(address="127.0.0.1:1")})
    ) as executor:
        results = executor(
            [lambda: "first", exit_once, lambda: list(executor([lambda: "inner"])), raise_fit_error]
        )
        assert [next(results) for _ in range(3)] == ["first", "second", ["inner"]]
        with pytest.raises(FitError, match=r"^It did not converge\.$"):
            next(results)
