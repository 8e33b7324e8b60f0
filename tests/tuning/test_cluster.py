"""Ray's configuration. No test here starts Ray."""

import pytest

from oilcast.errors import OilcastError
from oilcast.params.tuning import ComputeParams
from oilcast.tuning.cluster import LOOPBACK_ENVIRONMENT, Cluster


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
