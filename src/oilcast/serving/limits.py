"""Limits on the memory and the time that requests can take, applied before the cost is incurred."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

import anyio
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
MAX_QUEUED_REQUESTS = 256


class BodyLimitMiddleware:
    """Bounds the size of a body, the time to receive it, and the number of large bodies in memory."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._large_body_slots = asyncio.Semaphore(MAX_CONCURRENT_LARGE_BODIES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        limit = MAX_INVOCATION_BYTES if scope["path"] == "/invocations" else MAX_POSITIONS_BYTES
        size_message = f"The request body exceeds {limit // MEGABYTE} MB, the limit for this path."
        headers = Headers(scope=scope)
        declared_size = limit if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        if declared_size > limit:
            return await build_error_response(413, size_message)(scope, receive, send)
        received_size = 0

        async def receive_within_limits() -> Message:
            nonlocal received_size
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The request body took over {BODY_TIMEOUT_SECONDS} s.") from None
            received_size += len(message.get("body", b""))
            if received_size > limit:
                raise HTTPException(413, size_message)
            return message

        async with self._large_body_slots if declared_size > LARGE_BODY_BYTES else nullcontext():
            deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS
            await self.app(scope, receive_within_limits, send)


class WorkQueue:
    """Runs CPU-bound functions off the event loop, one at a time: more threads would only share the GIL."""

    def __init__(self) -> None:
        self._limiter = anyio.CapacityLimiter(1)
        self._job_count = 0  # running or queued; only the event loop changes it

    async def run_job[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        if self._job_count > MAX_QUEUED_REQUESTS:
            raise HTTPException(503, f"{MAX_QUEUED_REQUESTS} requests are queued.", {"Retry-After": "1"})
        self._job_count += 1
        try:
            return await anyio.to_thread.run_sync(function, *arguments, limiter=self._limiter)
        finally:
            self._job_count -= 1
