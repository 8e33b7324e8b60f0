"""Jobs on forked workers."""

import os
import pickle
from pathlib import Path

import pytest
import torch

from oilcast.errors import FitError, OilcastError
from oilcast.runtime import executors
from oilcast.runtime.failures import describe_error
from oilcast.runtime.workers import Relay


@pytest.fixture(autouse=True)
def force_workers(monkeypatch):
    monkeypatch.setattr(executors, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(executors, "count_workers", lambda: 2)


def test_relay_runs_in_the_driver_and_results_keep_their_order():
    calls = []
    relay = Relay(lambda index: calls.append((index, os.getpid())))
    jobs = [lambda index=index: (relay(index), index, os.getpid()) for index in range(7)]
    _, indices, process_ids = zip(*executors.run_parallel(jobs), strict=True)
    assert indices == tuple(range(7)) and len(set(process_ids)) == 3
    pickle.loads(pickle.dumps(relay))(99)
    assert sorted(calls) == [(index, os.getpid()) for index in range(7)]


def test_errors_and_killed_workers_are_reported():
    def raise_error(error):
        raise error

    class LocalError(Exception):
        pass

    for job, error_class, message in [
        (lambda: raise_error(FitError("It diverged.")), FitError, r"^It diverged\.$"),
        (lambda: raise_error(LocalError("no pickle")), OilcastError, "LocalError: no pickle"),
        (lambda: os._exit(1), OilcastError, "killed"),
    ]:
        with pytest.raises(error_class, match=message):
            list(executors.run_parallel([int, int, job, int]))


def test_after_cuda_has_started_only_gpu_jobs_stay_in_the_driver(monkeypatch):
    driver_id = os.getpid()

    def use_gpu():
        if os.getpid() != driver_id:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
        return "gpu"

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert len(set(executors.run_parallel([os.getpid] * 3))) == 3
    assert list(executors.run_parallel([use_gpu, int, use_gpu, use_gpu])) == ["gpu", 0, "gpu", "gpu"]


def test_missing_file_is_named_with_the_working_directory():
    with pytest.raises(FileNotFoundError) as caught:
        Path("absent.csv").read_text()
    assert f"'absent.csv' (the working directory is {Path.cwd()})" in describe_error(caught.value)
