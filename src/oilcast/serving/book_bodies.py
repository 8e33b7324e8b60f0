"""Positions in a request: JSON with the options beside them, or a file with the options in the query."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, create_model
from starlette.requests import Request

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.risk.book.position import Book
from oilcast.services.book.request import read_book
from oilcast.serving.bodies import (
    CSV,
    FORM,
    JSON,
    XLSX,
    get_media_type,
    parse_json,
    read_form,
    require_content,
)
from oilcast.serving.book_schemas import FileOptions, Positions
from oilcast.serving.openapi import FILE_SCHEMA, build_form_schema, build_reference, describe_body


@cache
def create_body_schema(options_type: type[FileOptions]) -> type[BaseModel]:
    name = options_type.__name__.replace("Options", "Request")
    return create_model(name, __base__=options_type, positions=(Positions, ...))


def describe_book_body(options_type: type[FileOptions]) -> dict[str, Any]:
    json_schema = build_reference(create_body_schema(options_type))
    return describe_body({JSON: json_schema, CSV: FILE_SCHEMA, XLSX: FILE_SCHEMA, FORM: build_form_schema()})


async def receive_book[Options: FileOptions](
    request: Request, query: Options
) -> Callable[[Context], tuple[Book, Options]]:
    """Read the body. The returned function parses it, and belongs off the event loop."""
    media_type = get_media_type(request, [JSON, CSV, XLSX, FORM])
    if media_type == JSON and request.query_params:
        raise OilcastError("With a JSON body, options belong in the body and not in the query string.")
    content = require_content((await read_form(request))[0] if media_type == FORM else await request.body())

    def parse_book(context: Context) -> tuple[Book, Options]:
        if media_type != JSON:
            return read_book(context, content, query.map), query
        body: Any = parse_json(content, create_body_schema(type(query)))
        return read_book(context, body.positions, body.map), body

    return parse_book
