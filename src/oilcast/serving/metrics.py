"""Prometheus metrics: requests, and the state of the served champions."""

import calendar
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oilcast.serving.pool import ChampionPool

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # where worker processes share their counters
DURATION_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class ServerMetrics(Collector):
    def __init__(self, pool: ChampionPool) -> None:
        self._pool, self._registry = pool, CollectorRegistry()
        self._registry.register(self)
        request_registry: CollectorRegistry | None = self._registry
        if MULTIPROCESS_VARIABLE in os.environ:
            MultiProcessCollector(self._registry)
            request_registry = None
        self.request_count = Counter(
            "oilcast_requests", "Completed requests.", ["route", "status"], registry=request_registry
        )
        self.request_duration = Histogram(
            "oilcast_request_duration_seconds",
            "Request duration, including time in the queue.",
            ["route"],
            buckets=DURATION_BUCKETS,
            registry=request_registry,
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = self._pool.state
        versions = GaugeMetricFamily(
            "oilcast_champion_version", "The served version.", labels=["market", "sampling", "model"]
        )
        origins = GaugeMetricFamily(
            "oilcast_origin_timestamp_seconds",
            "The origin date of a forecast.",
            labels=["market", "sampling"],
        )
        for summary in (champion.summary for champion in state.registered_champions):
            task = [summary.market, summary.sampling]
            versions.add_metric([*task, summary.model], summary.version)
            origins.add_metric(task, calendar.timegm(summary.origin.timetuple()))
        yield versions
        yield origins
        yield GaugeMetricFamily("oilcast_reload_errors", "Errors in the last reload.", len(state.errors))

    def render_text(self) -> bytes:
        return generate_latest(self._registry)


@dataclass(frozen=True)
class MetricsMiddleware:
    app: ASGIApp
    metrics: ServerMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, record_status)
        finally:
            # The route template, because clients control the path and with it the label cardinality.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.request_count.labels(route, status).inc()
            self.metrics.request_duration.labels(route).observe(time.perf_counter() - start_time)
