"""Request bodies: the formats of MLflow's scoring protocol, and positions as JSON or as a file."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.forecasting.request import MAX_ROWS, REQUEST_COLUMNS, validate_column_names, validate_row_count
from oilcast.risk.book.position import Book
from oilcast.services.book.request import read_book
from oilcast.serving.book_schemas import FileOptions, Positions
from oilcast.serving.errors import describe_validation_error
from oilcast.serving.openapi import FILE_SCHEMA, build_form_schema, build_reference, describe_body
from oilcast.serving.schemas import Invocation, InvocationParams

JSON, CSV, FORM = "application/json", "text/csv", "multipart/form-data"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLE_KEYS = ("dataframe_records", "dataframe_split", "instances", "inputs")
ENVELOPE_ALLOWANCE = 20  # JSON containers and commas outside the rows

type Columns = Mapping[str, Sequence[Any]]


def get_media_type(request: Request, supported_types: Sequence[str]) -> str:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in supported_types:
        raise HTTPException(415, f"Content-Type is {media_type!r}; expected {' or '.join(supported_types)}.")
    return media_type


def parse_json[Schema: BaseModel](body: bytes, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(from_json(body), strict=True)
    except ValidationError as error:
        raise OilcastError(describe_validation_error(error.errors(include_input=False))) from None
    except ValueError as error:
        raise OilcastError(f"The request body is not valid JSON: {error}.") from None


def parse_invocation(body: bytes, media_type: str) -> tuple[Columns, InvocationParams]:
    # A parsed value takes many times its bytes, so they are counted first.
    container_count, separator_count = body.count(b"{") + body.count(b"["), body.count(b",")
    max_count = MAX_ROWS + ENVELOPE_ALLOWANCE
    if container_count > max_count or separator_count > (len(REQUEST_COLUMNS) + 1) * max_count:
        raise OilcastError(f"The request has more than {MAX_ROWS:,} rows, which is the limit.")
    if media_type == CSV:
        return _parse_csv(body), InvocationParams()
    invocation = parse_json(body, Invocation)
    tables = {key: table for key in TABLE_KEYS if (table := getattr(invocation, key)) is not None}
    if len(tables) != 1:
        raise OilcastError(f"The request must have exactly one of the keys {', '.join(TABLE_KEYS)}.")
    key, table = tables.popitem()
    if key == "dataframe_split":
        columns = _transpose_rows(table.columns, table.data)
    elif key == "inputs" and isinstance(table, dict):
        columns = table
        if not all(isinstance(values, list) for values in columns.values()):
            raise OilcastError("Each value of `inputs` must be a list.")
    elif isinstance(table, list) and all(isinstance(row, dict) for row in table):
        validate_row_count(len(table))
        validate_column_names(names := set().union(*table))
        columns = {name: [row.get(name) for row in table] for name in names}
    else:
        raise OilcastError(f"`{key}` must be a list of objects with the keys date and value.")
    return columns, invocation.params or InvocationParams()


def _parse_csv(body: bytes) -> Columns:
    try:
        reader = filter(None, csv.reader(io.TextIOWrapper(io.BytesIO(body), "utf-8-sig", newline="")))
        header, rows = next(reader, []), list(islice(reader, MAX_ROWS + 1))
    except (UnicodeDecodeError, csv.Error) as error:
        raise OilcastError(f"The request body is not CSV in UTF-8: {error}.") from None
    if header[:1] == [""]:  # the index that DataFrame.to_csv writes
        header, rows = header[1:], [row[1:] for row in rows]
    return _transpose_rows(header, rows)


def _transpose_rows(names: Sequence[str], rows: Any) -> Columns:
    validate_column_names(names)
    if not isinstance(rows, list) or any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise OilcastError(f"Each row must have {len(names)} values, for the columns {', '.join(names)}.")
    validate_row_count(len(rows))
    return dict(zip(names, zip(*rows, strict=True), strict=True))


async def read_form(request: Request, text_fields: Sequence[str] = ()) -> tuple[bytes | None, dict[str, str]]:
    """The content of the file field `positions`, or None without that field, and the text fields."""
    content, texts = None, {}
    async with request.form(max_files=1, max_fields=len(text_fields) + 1) as form:
        for name, value in form.multi_items():
            if name == "positions" and content is None:
                content = await value.read() if isinstance(value, UploadFile) else value.encode()
            elif name in text_fields and isinstance(value, str):
                texts[name] = value
            else:
                expected = ", ".join(["positions", *text_fields])
                raise OilcastError(
                    f"The form field {name[:40]!r} is unknown or repeated; expected {expected}."
                )
    return content, texts


def require_content(content: bytes | None) -> bytes:
    if not content or content.isspace():
        raise OilcastError("The positions file is empty or missing.")
    return content


@cache
def _create_body_schema(options_type: type[FileOptions]) -> type[BaseModel]:
    name = options_type.__name__.replace("Options", "Request")
    return create_model(name, __base__=options_type, positions=(Positions, ...))


def describe_book_body(options_type: type[FileOptions]) -> dict[str, Any]:
    json_schema = build_reference(_create_body_schema(options_type))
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
        body: Any = parse_json(content, _create_body_schema(type(query)))
        return read_book(context, body.positions, body.map), body

    return parse_book
