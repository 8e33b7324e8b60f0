"""The retry policy of all downloads."""

from collections.abc import Callable

import tenacity

from oilcast.errors import OilcastError

FIRST_WAIT_SECONDS, MAX_BACKOFF_SECONDS = 0.5, 30


class RetryableDownloadError(OilcastError):
    """A failure that another attempt may avoid."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


class NotFoundError(OilcastError):
    """The source does not have the resource, as for a contract that is not listed."""


def call_with_retries[T](function: Callable[[], T], retry_count: int) -> T:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(RetryableDownloadError),
        stop=tenacity.stop_after_attempt(retry_count + 1),
        wait=_compute_wait_seconds,
        reraise=True,
    )
    return retrying(function)


def _compute_wait_seconds(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    requested_seconds = error.wait_seconds if isinstance(error, RetryableDownloadError) else 0
    backoff = tenacity.wait_exponential(multiplier=FIRST_WAIT_SECONDS, max=MAX_BACKOFF_SECONDS)
    return max(requested_seconds, backoff(state))
