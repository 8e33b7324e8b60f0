"""The token, the Host and Origin checks, and the limits on bodies. Only loopback is ever bound."""

import asyncio
from functools import partial

import pytest
from starlette.exceptions import HTTPException

from oilcast import api
from oilcast.errors import OilcastError
from oilcast.serving import jobs, limits, server
from oilcast.serving.access import validate_token

TOKEN = "0123456789abcdef"
URL = "/forecasts/wti/daily"


@pytest.mark.parametrize(
    "host", ["0.0.0.0", "::", "", "192.0.2.1", "example.invalid", "127.0.0.1.example.invalid"]
)
def test_other_hosts_than_loopback_need_a_token_before_binding(host, served_workspace, monkeypatch):
    monkeypatch.chdir(served_workspace)
    monkeypatch.delenv("OILCAST_TOKEN", raising=False)
    monkeypatch.setattr(server, "_bind_socket", lambda *address: pytest.fail(f"tried to bind {address}"))
    with pytest.raises(OilcastError, match="OILCAST_TOKEN must hold a token"):
        api.serve(host=host)
    monkeypatch.setenv("OILCAST_TOKEN", "secret")
    with pytest.raises(OilcastError, match="at least 16"):
        api.serve(host=host)
    validate_token(TOKEN, host)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost"}, 200),
        ({"Host": "[::1]:5001"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Origin": "http://127.0.0.1:5001"}, 200),
        ({"Host": "example.invalid:5001"}, 403),
        ({"Host": "example.invalid:5001", "Origin": "http://example.invalid:5001"}, 403),
        ({"Host": "localhost.example.invalid"}, 403),
        ({"Origin": "http://example.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:8080"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_without_a_token_host_and_origin_are_checked(client, headers, status):
    assert client.get(URL, headers=headers).status_code == status


def test_token_guards_every_route_except_the_bare_health_status(create_client):
    client, bearer = create_client(token=TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    description = client.get("/openapi.json", headers=bearer).json()
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            expected = (200, False) if path == "/health" else (401, True)
            assert (client.request(method, path).status_code, "security" in operation) == expected
    for path in ("/desk/book", "/desk/panels/workbook", "/desk/revision", "/assets/1/desk.js", "/report"):
        assert client.get(path).status_code == 401
    assert client.get("/health").json() == client.get("/ping").json() == {"status": "ok"}
    assert len(client.get("/health", headers=bearer).json()["champions"]) == 4
    for authorization in (
        b"Bearer",
        f"Bearer {TOKEN}0".encode(),
        TOKEN.encode(),
        b"Basic \xe9!",
        b"Bearer \xe9",
    ):
        assert client.get(URL, headers={"Authorization": authorization}).status_code == 401
    assert client.get(URL, auth=("anyone", TOKEN)).status_code == 200
    assert client.get(URL, headers=bearer | {"Host": "forecasts.example.invalid"}).status_code == 200
    assert client.get(URL, headers=bearer | {"Origin": "http://example.invalid"}).status_code == 403


def post_in_chunks(app, path, headers, chunk_size, delay=0):
    """Offer an endless body. Returns the status, and the number of bytes that the application read."""
    messages, read_size = [], 0

    async def receive_chunk():
        nonlocal read_size
        await asyncio.sleep(delay)
        read_size += chunk_size
        return {"type": "http.request", "body": b" " * chunk_size, "more_body": True}

    async def send_message(message):
        messages.append(message)

    headers = {"host": "localhost", "content-type": "application/json"} | headers
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    asyncio.run(app(scope, receive_chunk, send_message))
    return messages[0]["status"], read_size


@pytest.mark.parametrize(("path", "limit"), [("/invocations", 40_000_000), ("/risk", 4_000_000)])
def test_oversized_body_is_rejected_before_it_is_read(client, path, limit):
    assert post_in_chunks(client.app, path, {"content-length": "153000000"}, 1) == (413, 0)
    chunked = {"transfer-encoding": "chunked"}
    assert post_in_chunks(client.app, path, chunked, 1_000_000) == (413, limit + 1_000_000)


def test_slow_body_times_out(client, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.05)
    assert post_in_chunks(client.app, "/invocations", {"content-length": "1000"}, 1, delay=0.02)[0] == 408


def test_unsupported_media_type_gets_415(client):
    response = client.post("/invocations", content="{}", headers={"Content-Type": "text/plain"})
    assert (response.status_code, "expected application/json" in response.text) == (415, True)


def test_full_queue_rejects_further_jobs(monkeypatch):
    monkeypatch.setattr(jobs, "MAX_QUEUED_REQUESTS", 2)

    async def submit_jobs():
        queue = jobs.WorkQueue(1)
        return await asyncio.gather(
            *(queue.run_job(partial(abs, -index)) for index in range(5)), return_exceptions=True
        )

    results = asyncio.run(submit_jobs())
    assert results[:3] == [0, 1, 2]
    assert [(type(error), error.status_code) for error in results[3:]] == [(HTTPException, 503)] * 2
