"""Work that runs off the event loop, reports its progress, and stops when its client disconnects."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from oilcast.errors import OilcastError
from oilcast.reporting.export import to_json
from oilcast.runtime.console import mask_credentials, progress_listener

MAX_QUEUED_REQUESTS = 256
PROGRESS_INTERVAL_SECONDS = 0.25


class JobCancelled(BaseException):
    """Not an Exception, so that no handler of a failed fit or a bad file catches it."""


@dataclass
class Job[Result]:
    function: Callable[[], Result]
    progress: tuple[str, int, int] | None = None  # a label, the items done and their total
    is_cancelled: bool = False

    def run_function(self) -> Result:
        try:
            with progress_listener.set(self._record_progress):
                self._record_progress("", 0, 0)
                return self.function()
        except JobCancelled:
            raise ClientDisconnect from None

    def _record_progress(self, label: str, done_count: int, total: int) -> None:
        if self.is_cancelled:
            raise JobCancelled
        self.progress = (label, done_count, total)


class WorkQueue:
    def __init__(self, thread_count: int) -> None:
        self._limiter = anyio.CapacityLimiter(thread_count)
        self.job_count = 0  # running or queued; only the event loop changes it

    async def run_job[Result](self, function: Callable[[], Result]) -> Result:
        if self.job_count > MAX_QUEUED_REQUESTS:
            raise HTTPException(503, f"{MAX_QUEUED_REQUESTS} requests are queued.", {"Retry-After": "1"})
        self.job_count += 1
        try:
            return await anyio.to_thread.run_sync(function, limiter=self._limiter)
        finally:
            self.job_count -= 1

    async def run_while_connected[Result](self, request: Request, function: Callable[[], Result]) -> Result:
        """The request's body, if it is needed, must have been read."""
        job = Job(function)

        async def cancel_on_disconnect() -> None:
            with suppress(HTTPException):  # an unread body beyond its limits
                while (await request.receive())["type"] != "http.disconnect":
                    pass
            job.is_cancelled = True

        watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            return await self.run_job(job.run_function)
        finally:
            watcher.cancel()

    async def stream_job(self, function: Callable[[], Mapping[str, object]]) -> AsyncGenerator[bytes]:
        """Lines of JSON: {"progress": ...} while it runs, then its result or {"error": ...}."""
        job = Job(function)
        task = asyncio.create_task(self.run_job(job.run_function))
        task.add_done_callback(lambda task: task.cancelled() or task.exception())  # none is left unretrieved
        try:
            while not (await asyncio.wait([task], timeout=PROGRESS_INTERVAL_SECONDS))[0]:
                yield to_json({"progress": job.progress}) + b"\n"
            yield to_json(task.result()) + b"\n"
        except (OilcastError, HTTPException) as error:
            yield to_json({"error": mask_credentials(str(error))}) + b"\n"
        finally:
            job.is_cancelled = True
