"""GET /forecasts/MARKET/SAMPLING and POST /invocations."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import repeat
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import FastAPI, Path, Query, Request, Response

from oilcast.forecasting.targets import LiveSampling
from oilcast.production.live import LiveOptions, LiveTask
from oilcast.reporting.export import to_json
from oilcast.risk.measures import compute_risk_columns, validate_confidence
from oilcast.services.forecast import ForecastRequest, compute_forecast
from oilcast.serving.bodies import CSV, JSON, get_media_type, parse_invocation
from oilcast.serving.champions import Champion, load_market_champions
from oilcast.serving.jobs import WorkQueue
from oilcast.serving.openapi import build_reference, describe_body
from oilcast.serving.pool import ChampionPool, ServingState
from oilcast.serving.schemas import ForecastQuery, ForecastResponse, Invocation, InvocationQuery, VersionQuery
from oilcast.serving.settings import ServerSettings

MAX_CACHED_BODY_BYTES = 50_000
CSV_SCHEMA = {"type": "string", "examples": ["date,series,value\n2019-01-04,wti,47.76\n"]}


def add_routes(
    app: FastAPI,
    pool: ChampionPool,
    forecast_queue: WorkQueue,
    simulation_queue: WorkQueue,
    settings: ServerSettings,
) -> None:
    # Fixed at the start: rows without `series` must not become another market's after a promotion.
    default_market = pool.state.select_champion(settings.market, settings.sampling).model.market

    @app.get("/forecasts/{market}/{sampling}", response_model=ForecastResponse)
    async def get_forecast(
        request: Request,
        market: Annotated[str, Path(examples=["wti"])],
        sampling: LiveSampling,
        query: Annotated[ForecastQuery, Query()],
    ) -> Response:
        """The champion's forecast from the workspace's newest data."""
        state = pool.state
        champion = state.select_champion(market, sampling, status=404)
        compute = partial(_forecast_latest, state, champion, query)
        if query.selector != "champion":  # never cached: the state does not follow other aliases
            return Response(await simulation_queue.run_job(compute), media_type=JSON)
        queue = simulation_queue if query.scenario or query.touch is not None else forecast_queue
        return await _get_response(state, (champion, request.scope["query_string"]), queue, compute)

    @app.post(
        "/invocations",
        response_model=ForecastResponse,
        openapi_extra=describe_body({JSON: build_reference(Invocation), CSV: CSV_SCHEMA}),
    )
    async def post_invocation(request: Request, query: Annotated[InvocationQuery, Query()]) -> Response:
        """A forecast from the prices in the body, in MLflow's scoring protocol. Nothing is stored."""
        media_type, body = get_media_type(request, [JSON, CSV]), await request.body()
        state = pool.state
        champion = state.select_champion(query.market or default_market, query.sampling or settings.sampling)
        key = (champion, media_type, body) if len(body) <= MAX_CACHED_BODY_BYTES else None
        compute = partial(_forecast_invocation, state, champion, query, body, media_type)
        if query.selector != "champion":
            return Response(await simulation_queue.run_job(compute), media_type=JSON)
        return await _get_response(state, key, forecast_queue, compute)


async def _get_response(
    state: ServingState, key: Hashable | None, queue: WorkQueue, compute: Callable[[], bytes]
) -> Response:
    """A `key` of None is not cached. A hit waits in no queue."""
    if (content := state.responses.get_value(key)) is None:
        content = await queue.run_job(compute)
        if key is not None:
            state.responses.set_value(key, content)
    return Response(content, media_type=JSON)


def _select_version(champion: Champion, query: VersionQuery) -> Champion:
    if query.selector == "champion":
        return champion
    market = champion.model.market
    return load_market_champions(champion.context, market, champion.sampling, query.selector)[0]


def _forecast_latest(state: ServingState, champion: Champion, query: ForecastQuery) -> bytes:
    market = champion.model.market
    options = LiveOptions(prices={} if query.price is None else {market: query.price})
    measures = query.model_dump(include={"confidence", "barrels", "above", "below", "touch"})
    request = ForecastRequest(market, champion.sampling, query.horizon, options, query.scenario, **measures)
    # Other markets' champions are needed only for a scenario on them.
    tasks = [task for task in state.tasks if task.model.market != market]
    tasks.append(LiveTask(_select_version(champion, query).model, champion.sampling))
    forecast = compute_forecast(champion.context, request, tasks)
    return to_json({"predictions": forecast.table, "notes": [*state.errors, *forecast.notes]})


def _forecast_invocation(
    state: ServingState, champion: Champion, query: VersionQuery, body: bytes, media_type: str
) -> bytes:
    columns, params = parse_invocation(body, media_type)
    validate_confidence(params.confidence)
    table, notes = _select_version(champion, query).forecast_request(columns, params.extend)
    table |= compute_risk_columns(table, state.context.today, params.confidence)
    return to_json({"predictions": _transpose_columns(table), "notes": [*state.errors, *notes]})


def _transpose_columns(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Columns are arrays, lists, or one value for all rows."""

    def list_cells(column: Any) -> Any:
        if isinstance(column, np.ndarray):
            return (column.astype("datetime64[D]") if column.dtype.kind == "M" else column).tolist()
        if isinstance(column, list):
            return column
        return repeat(column.date() if isinstance(column, pd.Timestamp) else column)

    rows = zip(*map(list_cells, columns.values()), strict=False)
    return [dict(zip(columns, row, strict=True)) for row in rows]
