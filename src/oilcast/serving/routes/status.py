"""GET /health and GET /metrics."""

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from oilcast.serving.metrics import ServerMetrics
from oilcast.serving.pool import ChampionPool
from oilcast.serving.schemas import Health


def add_routes(app: FastAPI, pool: ChampionPool, metrics: ServerMetrics) -> None:
    @app.get("/health", response_model_exclude_unset=True)
    @app.get("/ping", response_model_exclude_unset=True, include_in_schema=False)  # as in MLflow's server
    async def get_health(request: Request) -> Health:
        """The status and, for an authorized client, the served champions and the last reload's errors."""
        state = pool.state
        health = Health(status="degraded" if state.errors else "ok")
        if request.auth:
            health.champions = [champion.summary for champion in state.registered_champions]
            health.errors = list(state.errors)
        return health

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> PlainTextResponse:
        """Metrics in the Prometheus text format."""
        return PlainTextResponse(metrics.render_text(), media_type=CONTENT_TYPE_LATEST)
