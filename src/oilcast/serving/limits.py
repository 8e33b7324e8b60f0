"""Limits on request bodies, applied before they are read."""

import asyncio
from contextlib import nullcontext

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oilcast.serving.errors import build_error_response

MEGABYTE = 1_000_000
MAX_INVOCATION_BYTES = 40 * MEGABYTE  # enough for the maximum number of rows, as JSON records
MAX_POSITIONS_BYTES = 4 * MEGABYTE
LARGE_BODY_BYTES = MEGABYTE
MAX_CONCURRENT_LARGE_BODIES = 2
BODY_TIMEOUT_SECONDS = 60


class BodyLimitMiddleware:
    """Bounds the size of a body, the time to receive it, and the number of large bodies in memory."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._large_body_slots = asyncio.Semaphore(MAX_CONCURRENT_LARGE_BODIES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in ("POST", "PUT"):
            return await self.app(scope, receive, send)
        limit = MAX_INVOCATION_BYTES if scope["path"] == "/invocations" else MAX_POSITIONS_BYTES
        size_message = f"The request body exceeds {limit // MEGABYTE} MB, the limit for this path."
        headers = Headers(scope=scope)
        declared_size = limit if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        if declared_size > limit:
            return await build_error_response(413, size_message)(scope, receive, send)
        received_size = 0
        deadline: float | None = None

        async def receive_within_limits() -> Message:
            nonlocal received_size, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The request body took over {BODY_TIMEOUT_SECONDS} s.") from None
            received_size += len(message.get("body", b""))
            if received_size > limit:
                raise HTTPException(413, size_message)
            if not message.get("more_body"):
                deadline = None  # a further call waits for the client to disconnect
            return message

        async with self._large_body_slots if declared_size > LARGE_BODY_BYTES else nullcontext():
            deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS
            await self.app(scope, receive_within_limits, send)
