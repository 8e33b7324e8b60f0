"""The HTTP application: one for all champions of a workspace."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI

from oilcast.context import Context
from oilcast.serving.access import AccessMiddleware
from oilcast.serving.errors import add_error_handlers
from oilcast.serving.jobs import WorkQueue
from oilcast.serving.limits import BodyLimitMiddleware
from oilcast.serving.metrics import MetricsMiddleware, ServerMetrics
from oilcast.serving.openapi import build_openapi
from oilcast.serving.pool import ChampionPool
from oilcast.serving.routes import book, desk, forecasts, status, store
from oilcast.serving.settings import ServerSettings

SIMULATION_THREAD_COUNT = 6  # they share the GIL, so that a small book does not wait for a large one


def create_app(create_context: Callable[[], Context], settings: ServerSettings) -> FastAPI:
    """Load the champions. The application calls `create_context` again whenever the workspace changes."""
    pool = ChampionPool(create_context)
    metrics = ServerMetrics(pool)

    @asynccontextmanager
    async def watch_workspace(app: FastAPI) -> AsyncGenerator[None]:
        with pool.watch_workspace():
            yield

    app = FastAPI(
        title="oilcast",
        summary="Forecasts of the champion models, and the value, risk, budget and hedges of a book.",
        version=version("oilcast"),
        lifespan=watch_workspace,
        # The interactive documentation loads its scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.pool = pool
    # Two queues, so that a simulation of several seconds delays no forecast.
    forecast_queue, simulation_queue = WorkQueue(1), WorkQueue(SIMULATION_THREAD_COUNT)
    forecasts.add_routes(app, pool, forecast_queue, simulation_queue, settings)
    book.add_routes(app, pool, simulation_queue)
    store.add_routes(app, pool, simulation_queue)
    desk.add_routes(app, pool, simulation_queue)
    status.add_routes(app, pool, metrics)
    add_error_handlers(app)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AccessMiddleware, token=settings.token)
    app.add_middleware(MetricsMiddleware, metrics=metrics)
    app.openapi = cache(partial(build_openapi, app, settings.token is not None))
    return app
