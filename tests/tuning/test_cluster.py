"""Ray's configuration. No test here starts Ray."""

from dataclasses import replace

import pytest

from oilcast.errors import OilcastError
from oilcast.params.tuning import ComputeParams, Range, TuneParams
from oilcast.tuning.cluster import LOOPBACK_ENVIRONMENT, Cluster
from oilcast.tuning.search import MAX_LOCAL_TRIALS, Search, needs_ray


def test_local_instance_is_configured_for_loopback_if_ray_was_imported_earlier(monkeypatch):
    for name, value in LOOPBACK_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    import ray
    from ray._private import ray_constants

    names = ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV")
    for name in names:
        monkeypatch.setattr(ray_constants, name, True)  # as after a plain `import ray`

    def raise_configuration(**options):
        raise InterruptedError([getattr(ray_constants, name) for name in names])

    monkeypatch.setattr(ray, "init", raise_configuration)
    with pytest.raises(OilcastError, match=r"\[False, False\]"), Cluster(ComputeParams()) as cluster:
        cluster.resolve_resources()


@pytest.mark.parametrize(
    ("changes", "compute", "gpu_count", "expected"),
    [
        ({}, {}, 1, False),
        ({"gpu": True}, {}, 0, False),
        ({"gpu": True}, {}, 1, True),
        ({"trials": MAX_LOCAL_TRIALS + 1}, {}, 0, True),
        ({"trials": 1000, "tune": TuneParams(seconds=30)}, {}, 0, False),
        ({"tune": TuneParams(asha=True)}, {}, 0, True),
        ({}, {"address": "127.0.0.1:1"}, 0, True),
        ({}, {"cpus": 2}, 0, True),
    ],
)
def test_only_short_searches_on_this_cpu_run_without_ray(changes, compute, gpu_count, expected, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpu_count)
    search = Search(None, {"x": Range(low=0.0, high=1.0)}, {"x": 0.5}, 12, 0, TuneParams(), "test")
    assert needs_ray([replace(search, **changes)], Cluster(ComputeParams(**compute))) == expected
