"""The book commands as routes: POST /value, /pnl, /risk, /budget, /hedge and /collateral."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from oilcast.reporting.export import to_json
from oilcast.results import Result
from oilcast.risk.hedging.policy import read_policy
from oilcast.services.book.budget import compute_budget
from oilcast.services.book.collateral import compute_collateral
from oilcast.services.book.hedge import optimize_hedge
from oilcast.services.book.pnl import explain_pnl
from oilcast.services.book.request import BookRequest, LoadedRequest
from oilcast.services.book.risk import measure_risk
from oilcast.services.book.value import value_book
from oilcast.serving import book_schemas as schemas
from oilcast.serving.bodies import JSON, describe_book_body, receive_book
from oilcast.serving.champions import summarize_model
from oilcast.serving.jobs import WorkQueue
from oilcast.serving.pool import ChampionPool


def add_routes(app: FastAPI, pool: ChampionPool, queue: WorkQueue) -> None:
    def add_route[Options: schemas.BookOptions](
        name: str,
        summary: str,
        options_type: type[Options],
        compute: Callable[[BookRequest, Options], Result],
    ) -> None:
        async def post_book(request: Request, query: Options) -> Response:
            parse_book = await receive_book(request, query)

            def compute_response() -> bytes:
                state = pool.state
                book, options = parse_book(state.valid_context)
                scenarios, shifts = getattr(options, "scenario", ()), getattr(options, "shift", ())
                book_request = LoadedRequest(
                    state.valid_context,
                    book,
                    options.as_of,
                    options.currency,
                    scenarios,
                    shifts,
                    tasks=state.tasks,
                )
                result = compute(book_request, options)
                fields: dict[str, Any] = {
                    "origin": result.inputs.date,
                    "currency": result.inputs.currency,
                    "confidence": getattr(options, "confidence", None),
                    "champions": list(map(summarize_model, book_request.used_models.values())),
                    "notes": [*state.errors, *result.notes],
                }
                return to_json(result.tables | fields)

            return Response(await queue.run_while_connected(request, compute_response), media_type=JSON)

        post_book.__annotations__["query"] = Annotated[options_type, Query()]  # ty: ignore[invalid-type-form]
        app.post(
            f"/{name}",
            name=f"post_{name}",
            summary=summary,
            response_model=schemas.BookResponse,
            openapi_extra=describe_book_body(options_type),
        )(post_book)

    add_route("value", "Value and Greeks", schemas.ValueOptions, lambda request, _: value_book(request))
    add_route(
        "pnl",
        "The change in value, by cause",
        schemas.PnlOptions,
        lambda request, options: explain_pnl(request, options.start, options.end),
    )
    add_route(
        "risk",
        "VaR, expected shortfall and past crises",
        schemas.RiskOptions,
        lambda request, options: measure_risk(request, options.horizon, options.confidence),
    )
    add_route(
        "budget",
        "Cash flows with and without the hedges",
        schemas.BudgetOptions,
        lambda request, options: compute_budget(request, options.confidence, options.mean, options.hedge),
    )
    add_route(
        "collateral",
        "Collateral by counterparty, now and at its peak",
        schemas.CollateralOptions,
        lambda request, options: compute_collateral(request, options.confidence),
    )
    add_route(
        "hedge",
        "The trades to add, with the budget before and after",
        schemas.HedgeOptions,
        lambda request, options: optimize_hedge(
            request, read_policy(options.policy), options.hedge, options.confidence, options.mean
        ),
    )
