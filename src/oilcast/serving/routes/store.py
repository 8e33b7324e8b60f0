"""POST /positions, which only reads a file, and the workspace's named books at /books."""

import datetime as dt
from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import FastAPI, Query, Request, Response

from oilcast.reporting.export import to_json
from oilcast.risk.book.description import describe_position
from oilcast.risk.book.position import Book, BookError
from oilcast.risk.book.store import BookStore
from oilcast.risk.book.table import format_positions, to_record
from oilcast.services.book.request import BookRequest
from oilcast.serving.bodies import CSV, JSON, describe_book_body, receive_book
from oilcast.serving.book_schemas import BookList, BookOptions, BookSummary, PositionsResponse, SaveOptions
from oilcast.serving.errors import build_book_error_response
from oilcast.serving.jobs import WorkQueue
from oilcast.serving.pool import ChampionPool
from oilcast.serving.schemas import RequestModel


class BookQuery(RequestModel):
    revision: int | None = None
    format: Literal["json", "csv"] = "json"


def add_routes(app: FastAPI, pool: ChampionPool, queue: WorkQueue) -> None:
    def get_store() -> BookStore:
        return BookStore(pool.state.context.require_workspace())

    @app.post("/positions", response_model=PositionsResponse, openapi_extra=describe_book_body(BookOptions))
    async def check_positions(request: Request, query: Annotated[BookOptions, Query()]) -> Response:
        """The positions as they are read, with their prices checked against the market. Nothing is stored."""
        parse_book = await receive_book(request, query)

        def compute_response() -> Response:
            context = pool.state.valid_context
            try:
                book, options = parse_book(context)
                return _describe_book(
                    book, BookRequest(context, book, options.as_of, options.currency).legs.notes
                )
            except BookError as error:
                return build_book_error_response(error, table=error.table and error.table._asdict())

        return await queue.run_while_connected(request, compute_response)

    @app.get("/books")
    def list_books() -> BookList:
        """Each book's name and latest revision."""
        store = get_store()
        numbers = {
            name: [revision.number for revision in store.list_revisions(name)] for name in store.list_names()
        }
        return BookList(
            books=[BookSummary(name=name, revision=max(numbers[name], default=None)) for name in numbers]
        )

    @app.get("/books/{name}", response_model=PositionsResponse, responses={200: {"content": {CSV: {}}}})
    async def get_book(name: str, query: Annotated[BookQuery, Query()]) -> Response:
        """A book, by default at its latest revision."""

        def compute_response() -> Response:
            book = get_store().read_book(name, query.revision)
            if query.format == "json":
                return _describe_book(book, book.notes)
            file_name = quote(book.name.removesuffix(".csv") + ".csv")
            headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{file_name}"}
            return Response(format_positions(book.positions), headers=headers, media_type=CSV)

        return await queue.run_job(compute_response)

    @app.put("/books/{name}", openapi_extra=describe_book_body(SaveOptions))
    async def put_book(request: Request, name: str, query: Annotated[SaveOptions, Query()]) -> BookSummary:
        """Save the positions as the book's next revision. 409 if `base_revision` is not its latest."""
        parse_book = await receive_book(request, query)

        def save_book() -> BookSummary:
            book, options = parse_book(pool.state.valid_context)
            revision = get_store().save_book(name, book, dt.datetime.now(dt.UTC), options.base_revision)
            return BookSummary(name=name, revision=revision.number)

        return await queue.run_job(save_book)


def _describe_book(book: Book, notes: Sequence[str]) -> Response:
    positions, descriptions = (
        list(map(to_record, book.positions)),
        list(map(describe_position, book.positions)),
    )
    return Response(
        to_json({"positions": positions, "descriptions": descriptions, "notes": notes}), media_type=JSON
    )
