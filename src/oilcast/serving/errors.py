"""Error responses, in the format of MLflow's scoring server."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oilcast.errors import OilcastError
from oilcast.runtime.console import mask_credentials

MAX_MESSAGE_LENGTH = 2000  # messages quote the request


def build_error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    error_code = "INVALID_PARAMETER_VALUE" if status == 400 else HTTPStatus(status).name
    text = mask_credentials(message[:MAX_MESSAGE_LENGTH]).encode(errors="replace").decode()
    return JSONResponse({"error_code": error_code, "message": text}, status, headers)


def describe_validation_error(errors: Sequence[Mapping[str, Any]]) -> str:
    """The first of pydantic's errors, with its location."""
    error = errors[0]
    location = ".".join(str(part)[:40] for part in error["loc"]) or "body"
    return f"{location}: {error['msg'].removeprefix('Value error, ')}"


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(OilcastError)
    async def handle_invalid_input(request: Request, error: OilcastError) -> JSONResponse:
        return build_error_response(400, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_parameter(request: Request, error: RequestValidationError) -> JSONResponse:
        return build_error_response(400, describe_validation_error(error.errors()))

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> JSONResponse:
        return build_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, error: ClientDisconnect) -> JSONResponse:
        return build_error_response(400, "The client disconnected before the end of the request body.")
