"""The OpenAPI description. Routes read their own bodies, to apply limits first, and declare them here."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from oilcast.serving.access import PUBLIC_PATHS
from oilcast.serving.schemas import ErrorResponse

REFERENCE_TEMPLATE = "#/components/schemas/{model}"
FILE_SCHEMA = {"type": "string", "format": "binary"}

_referenced_schemas: dict[type[BaseModel], None] = {ErrorResponse: None}  # in order of first use


def build_reference(schema: type[BaseModel]) -> dict[str, str]:
    _referenced_schemas[schema] = None
    return {"$ref": REFERENCE_TEMPLATE.format(model=schema.__name__)}


def build_form_schema(*text_fields: str) -> dict[str, Any]:
    properties = {"positions": FILE_SCHEMA} | {name: {"type": "string"} for name in text_fields}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def describe_body(schemas_by_media_type: Mapping[str, Any]) -> dict[str, Any]:
    content = {media_type: {"schema": schema} for media_type, schema in schemas_by_media_type.items()}
    return {"requestBody": {"required": True, "content": content}}


def build_openapi(app: FastAPI, requires_token: bool) -> dict[str, Any]:
    description = get_openapi(title=app.title, summary=app.summary, version=app.version, routes=app.routes)
    components = description["components"]
    _, definitions = models_json_schema(
        [(schema, "validation") for schema in _referenced_schemas],
        ref_template=REFERENCE_TEMPLATE,
    )
    components["schemas"] |= definitions["$defs"]
    for name in ("HTTPValidationError", "ValidationError"):  # FastAPI's 422 is a 400 here
        del components["schemas"][name]
    error_content = {"application/json": {"schema": build_reference(ErrorResponse)}}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "The request is invalid or not allowed.", "content": error_content},
                "503": {"description": "Too many requests are queued.", "content": error_content},
            }
            if requires_token and path not in PUBLIC_PATHS:
                operation["security"] = [{"token": []}]
    if requires_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return description
