"""Error responses, in the format of MLflow's scoring server."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oilcast.errors import OilcastError
from oilcast.risk.book.position import BookError
from oilcast.risk.book.store import RevisionConflictError, UnknownBookError
from oilcast.runtime.console import mask_credentials

MAX_MESSAGE_LENGTH = 2000  # messages quote the request


def build_error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None, /, **details: object
) -> Response:
    error_code = "INVALID_PARAMETER_VALUE" if status == 400 else HTTPStatus(status).name
    text = mask_credentials(message[:MAX_MESSAGE_LENGTH]).encode(errors="replace").decode()
    content = json.dumps({"error_code": error_code, "message": text, **details})
    return Response(content, status, headers, "application/json")


def build_book_error_response(error: BookError, **details: object) -> Response:
    errors = [row_error._asdict() for row_error in error.errors]
    return build_error_response(400, str(error), None, errors=errors, mapping=error.mapping, **details)


def describe_validation_error(errors: Sequence[Mapping[str, Any]]) -> str:
    """The first of pydantic's errors, with its location."""
    error = errors[0]
    location = ".".join(str(part)[:40] for part in error["loc"]) or "body"
    return f"{location}: {error['msg'].removeprefix('Value error, ')}"


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(OilcastError)
    async def handle_invalid_input(request: Request, error: OilcastError) -> Response:
        if isinstance(error, BookError):
            return build_book_error_response(error)
        status = {UnknownBookError: 404, RevisionConflictError: 409}.get(type(error), 400)
        return build_error_response(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_parameter(request: Request, error: RequestValidationError) -> Response:
        return build_error_response(400, describe_validation_error(error.errors()))

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        return build_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, error: ClientDisconnect) -> Response:
        return build_error_response(400, "The client disconnected.")
