"""Schemathesis: requests generated from the OpenAPI description get responses that conform to it."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from workspaces import END_DATE

from oilcast.serving.bodies import JSON

CHECKS = [
    schemathesis.checks.not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
POSITION = {"name": "output", "market": "wti", "instrument": "physical", "quantity": 1, "start": "2016-01"}
# test_book.py covers the page and the stored books.
OPERATIONS = [
    ("GET", "/forecasts/{market}/{sampling}"),
    ("POST", "/invocations"),
    ("POST", "/risk"),
    ("POST", "/budget"),
    *(("POST", f"/{name}") for name in ("value", "pnl", "collateral", "hedge", "positions")),
    ("GET", "/books"),
    ("GET", "/health"),
    ("GET", "/metrics"),
]


@pytest.fixture(scope="module")
def api_schema(client):
    description = client.get("/openapi.json").json()
    assert description["paths"].keys() == {"/", "/books/{name}", *(path for _, path in OPERATIONS)}
    return schemathesis.openapi.from_dict(description)


def send_and_validate(client, case):
    return case.call_and_validate(base_url="http://127.0.0.1:5001", app=client.app, checks=CHECKS)


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize(("method", "path"), [*OPERATIONS[:4], ("POST", "/hedge")])
@given(data=st.data())
@settings(max_examples=15, suppress_health_check=list(HealthCheck))
def test_responses_conform(client, api_schema, method, path, mode, data):
    case = data.draw(api_schema[path][method].as_strategy(generation_mode=mode))
    send_and_validate(client, case)


@pytest.mark.parametrize(
    ("method", "path", "arguments"),
    [
        (*OPERATIONS[0], {"path_parameters": {"market": "wti", "sampling": "quarterly"}}),
        (*OPERATIONS[1], {"body": {"inputs": [{"date": END_DATE, "value": 44}]}, "media_type": JSON}),
        *(
            (
                *operation,
                {
                    "body": {
                        "positions": [
                            POSITION,
                            POSITION | {"instrument": "swap", "quantity": -0.5, "strike": 45},
                        ]
                    },
                    "media_type": JSON,
                },
            )
            for operation in OPERATIONS[2:9]
        ),
        *((*operation, {}) for operation in OPERATIONS[9:]),
    ],
)
def test_successful_responses_conform(client, api_schema, method, path, arguments):
    """Generated requests seldom name a market or a valid date."""
    assert send_and_validate(client, api_schema[path][method].Case(**arguments)).status_code == 200


def test_no_route_loads_outside_assets(client):
    assert [client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
