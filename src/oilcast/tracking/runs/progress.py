"""Learning curves and system metrics of runs that are in progress."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import count
from typing import TYPE_CHECKING

from oilcast.models.epochs import Epoch
from oilcast.tracking.store import Store, build_metrics

if TYPE_CHECKING:
    from mlflow.entities import Metric
    from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

FLUSH_INTERVAL_SECONDS = 2.0
LOSS_NAMES = ("train", "validation")


def rename_curves[Value](curves: Mapping[str, Value], prefix: str = "") -> dict[str, Value]:
    """The losses go under `loss/`. A user's metrics keep their names."""
    return {
        prefix + (f"loss/{name}" if name in LOSS_NAMES else name): values for name, values in curves.items()
    }


class ProgressLog(AbstractContextManager):
    """Buffers metrics, and marks the runs that are still open on exit as KILLED.

    The caller's thread does the sampling and the writing, because fits fork this process.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._open_run_ids: set[str] = set()
        self._system_steps: dict[str, count[int]] = {}  # by run id
        self._buffers: dict[str, list[Metric]] = defaultdict(list)
        self._monitor: SystemMetricsMonitor | None = None
        self._flush_time = 0.0
        self.error: Exception | None = None

    def __exit__(self, *_: object) -> None:
        for run_id in list(self._open_run_ids):
            self.close_run(run_id)
            self.store.client.set_terminated(run_id, "KILLED")
        if self.error:
            raise self.error

    def open_run(self, run_id: str, with_system_metrics: bool = False) -> None:
        self._open_run_ids.add(run_id)
        if with_system_metrics:
            from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

            self._monitor = self._monitor or SystemMetricsMonitor(run_id, tracking_uri=self.store.uri)
            self._system_steps[run_id] = count()

    def is_open(self, run_id: str) -> bool:
        return run_id in self._open_run_ids

    def close_run(self, run_id: str) -> None:
        """Write its buffered metrics. The caller sets its status."""
        self._open_run_ids.discard(run_id)
        self._system_steps.pop(run_id, None)
        if metrics := self._buffers.pop(run_id, None):
            self.store.client.log_batch(run_id, metrics)

    def record_epoch(self, run_id: str, epoch: Epoch, prefix: str = "") -> None:
        metrics = {name: {epoch.index: value} for name, value in epoch.metrics.items()}
        self._buffers[run_id] += build_metrics(rename_curves(metrics, prefix), epoch.time)
        self.flush_if_due()

    def defer_errors(self, callback: Callable[[], None]) -> None:
        """Call it, unless a call has failed. The error is raised on exit, or it would count as the fit's."""
        try:
            if self.error is None:
                callback()
        except Exception as error:
            self.error = error

    def flush_if_due(self) -> None:
        if time.monotonic() < self._flush_time:
            return
        if self._monitor:
            sample = {f"system/{name}": values for name, values in self._sample_system(self._monitor).items()}
            for run_id, steps in self._system_steps.items():
                step = next(steps)
                metrics = {name: {step: value} for name, value in sample.items()}
                self._buffers[run_id] += build_metrics(metrics, time.time())
        while self._buffers:
            self.store.client.log_batch(*self._buffers.popitem())
        self._flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS

    @staticmethod
    def _sample_system(monitor: SystemMetricsMonitor) -> dict[str, float]:
        for device in monitor.monitors:
            device.clear_metrics()
        monitor.collect_metrics()
        return monitor.aggregate_metrics()
