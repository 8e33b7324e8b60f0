"""GET /forecasts/MARKET/SAMPLING and POST /invocations."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Annotated

from fastapi import FastAPI, Path, Query, Request, Response

from oilcast.forecasting.targets import LiveSampling
from oilcast.risk.measures import add_risk_measures, compute_risk_columns, validate_confidence
from oilcast.risk.simulation import add_touch_probabilities
from oilcast.serving.bodies import CSV, JSON, get_media_type, parse_invocation
from oilcast.serving.champions import Champion
from oilcast.serving.limits import WorkQueue
from oilcast.serving.openapi import build_reference, describe_body
from oilcast.serving.pool import ChampionPool, ServingState
from oilcast.serving.responses import encode_response, transpose_columns
from oilcast.serving.schemas import ForecastQuery, ForecastResponse, Invocation, InvocationQuery
from oilcast.serving.settings import ServerSettings
from oilcast.simulation.scenarios import apply_scenarios, list_required_markets, parse_scenarios

MAX_CACHED_RESPONSES = 256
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
        queue = simulation_queue if query.scenario or query.touch is not None else forecast_queue
        key = (champion, request.scope["query_string"])
        return await _get_response(state, key, queue, partial(_forecast_latest, state, champion, query))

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
        compute = partial(_forecast_invocation, state, champion, body, media_type)
        return await _get_response(state, key, forecast_queue, compute)


async def _get_response(
    state: ServingState, key: Hashable | None, queue: WorkQueue, compute: Callable[[], bytes]
) -> Response:
    """From a least-recently-used cache. Only the event loop touches it, so it needs no lock."""
    responses = state.responses
    content = responses.pop(key, None) or await queue.run_job(compute)
    if key is not None:
        responses[key] = content
        if len(responses) > MAX_CACHED_RESPONSES:
            del responses[next(iter(responses))]
    return Response(content, media_type=JSON)


def _forecast_latest(state: ServingState, champion: Champion, query: ForecastQuery) -> bytes:
    if query.price is not None:
        champion = champion.with_quote(query.price)
    table, market = champion.forecast_horizons(query.horizon), champion.model.market
    scenarios, seed = parse_scenarios(query.scenario), state.context.params.seed
    if scenarios or query.touch is not None:
        models = {
            name: state.select_champion(name).model for name in list_required_markets([market], scenarios)
        }
        if query.price is not None:
            models[market] = state.select_champion(market).with_quote(query.price).model
        table = apply_scenarios(table, models, scenarios, seed)
        if query.touch is not None:
            table = add_touch_probabilities(table, models, query.touch, scenarios, seed)
    options = query.confidence, query.barrels, query.above, query.below
    table = add_risk_measures(table, state.context.today, *options)
    return encode_response(predictions=table, notes=[*state.notes, *champion.notes])


def _forecast_invocation(state: ServingState, champion: Champion, body: bytes, media_type: str) -> bytes:
    columns, params = parse_invocation(body, media_type)
    validate_confidence(params.confidence)
    table, notes = champion.forecast_request(columns, params.extend)
    table |= compute_risk_columns(table, state.context.today, params.confidence)
    return encode_response(predictions=transpose_columns(table), notes=[*state.errors, *notes])
