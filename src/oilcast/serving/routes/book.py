"""POST /risk and POST /budget."""

from typing import Annotated, Any

import pandas as pd
from fastapi import FastAPI, Query, Request, Response

from oilcast.errors import OilcastError
from oilcast.production.live import list_model_notes
from oilcast.reporting.export import to_json
from oilcast.risk.book.reader import read_positions
from oilcast.risk.budget import BudgetResult, compute_budget
from oilcast.risk.var.portfolio import RiskResult, compute_risk
from oilcast.serving.bodies import CSV, FORM, JSON, XLSX, get_media_type, parse_json, read_form
from oilcast.serving.limits import WorkQueue
from oilcast.serving.openapi import FILE_SCHEMA, build_form_schema, build_reference, describe_body
from oilcast.serving.pool import ChampionPool, ServingState
from oilcast.serving.schemas import (
    BudgetOptions,
    BudgetRequest,
    BudgetResponse,
    RiskOptions,
    RiskRequest,
    RiskResponse,
)
from oilcast.simulation.scenarios import list_required_markets, parse_scenarios

FILE_BODIES = {CSV: FILE_SCHEMA, XLSX: FILE_SCHEMA, FORM: build_form_schema()}


def add_routes(app: FastAPI, pool: ChampionPool, queue: WorkQueue) -> None:
    async def handle_request(
        request: Request, options: RiskOptions | BudgetOptions, schema: type[RiskRequest | BudgetRequest]
    ) -> Response:
        media_type = get_media_type(request, [JSON, *FILE_BODIES])
        if media_type == JSON and request.query_params:
            raise OilcastError("With a JSON body, options belong in the body and not in the query string.")
        content = (await read_form(request))[0] if media_type == FORM else await request.body()

        def compute_response() -> bytes:
            if media_type != JSON:
                return _evaluate_book(pool.state, content, options)
            body = parse_json(content, schema)
            return _evaluate_book(pool.state, body.positions, body)

        return Response(await queue.run_job(compute_response), media_type=JSON)

    @app.post(
        "/risk",
        response_model=RiskResponse,
        openapi_extra=describe_body({JSON: build_reference(RiskRequest)} | FILE_BODIES),
    )
    async def post_risk(request: Request, options: Annotated[RiskOptions, Query()]) -> Response:
        """VaR and expected shortfall of a book: JSON, or a positions file with the options in the query."""
        return await handle_request(request, options, RiskRequest)

    @app.post(
        "/budget",
        response_model=BudgetResponse,
        openapi_extra=describe_body({JSON: build_reference(BudgetRequest)} | FILE_BODIES),
    )
    async def post_budget(request: Request, options: Annotated[BudgetOptions, Query()]) -> Response:
        """Cash flows with and without the hedges: JSON, or a positions file with the options in the query."""
        return await handle_request(request, options, BudgetRequest)


def _evaluate_book(
    state: ServingState, positions: bytes | list[dict[str, Any]], options: RiskOptions | BudgetOptions
) -> bytes:
    book, scenarios = read_positions(positions), parse_scenarios(options.scenario)
    book.validate_markets(list(dict.fromkeys(market for market, _ in state.champions)))
    hedge_markets = options.hedge if isinstance(options, BudgetOptions) else []
    markets = list_required_markets([*book.markets, *hedge_markets], scenarios)
    champions = [state.select_champion(market) for market in markets]
    models = {champion.model.market: champion.model for champion in champions}
    shared_options: dict[str, Any] = {
        "confidence": options.confidence,
        "scenarios": scenarios,
        "seed": state.context.params.seed,
    }
    result: RiskResult | BudgetResult
    if isinstance(options, RiskOptions):
        result = compute_risk(models, book, horizons=options.horizon, **shared_options)
        tables = {"risk": result.table, "crises": result.crises}
    else:
        result = compute_budget(models, book, hedge_markets=hedge_markets, **shared_options)
        tables = {"budget": result.table, "hedges": result.hedges}
    return to_json(
        dict(
            **tables,
            origin=pd.Timestamp(result.origin).date(),
            confidence=result.confidence,
            currency="usd",
            champions=[champion.summary for champion in champions],
            notes=[
                *state.errors,
                *state.valid_context.snapshot.notes,
                *result.notes,
                *list_model_notes(state.context, models.values()),
            ],
        )
    )
