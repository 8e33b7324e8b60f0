"""Download a URL. Error messages never quote the URL, since it may contain a credential."""

import datetime as dt
import os
import re
import time
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Protocol

import httpx

from oilcast.data.parsing.files.formats import check_size, detect_suffix
from oilcast.data.sources.retries import NotFoundError, RetryableDownloadError, call_with_retries
from oilcast.data.sources.yahoo import download_closes
from oilcast.errors import OilcastError
from oilcast.markets.definitions import YAHOO_SCHEME
from oilcast.params import Params
from oilcast.params.series import FetchParams
from oilcast.workspace.paths import Workspace

MAX_RETRY_AFTER_SECONDS = 120
RESPONSE_TIMEOUT_FACTOR = 10  # a whole response may take this multiple of fetch.timeout
RETRYABLE_ERROR_MESSAGES = {
    httpx.TimeoutException: "The request timed out.",
    httpx.ProxyError: "The proxy rejected the request.",
    httpx.ConnectError: "The connection failed. Check the network, HTTPS_PROXY and SSL_CERT_FILE.",
    httpx.NetworkError: "The connection was interrupted.",
    httpx.RemoteProtocolError: "The response is truncated.",
    httpx.DecodingError: "The response could not be decompressed.",
}


class FetchContext(Protocol):
    """The part of `oilcast.context.Context` that a fetch uses. That module is in a higher layer."""

    @property
    def params(self) -> Params: ...

    @property
    def now(self) -> dt.datetime: ...

    @property
    def today(self) -> dt.date: ...

    def require_workspace(self) -> Workspace: ...


def redact_url(url: str) -> str:
    """The part of a URL that messages may show: its host and port."""
    if url.startswith(YAHOO_SCHEME):
        return url
    host = re.match(r"https?://(?:[^?]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?([/?#][^@]*)?$", url, re.I)
    return host[1] + (host[2] or "") if host else "a URL"


def download_url(url: str, settings: FetchParams, now: dt.datetime, start: dt.date | None = None) -> bytes:
    """The content, with retries. `$NAME` is an environment variable. Only Yahoo applies `start`."""
    url = os.path.expandvars(url)
    if url.startswith(YAHOO_SCHEME):
        attempt = partial(download_closes, url.removeprefix(YAHOO_SCHEME), settings.timeout, now, start)
    else:
        attempt = partial(_download_http, url, settings.timeout, now)
    return call_with_retries(attempt, settings.retries)


def _download_http(url: str, timeout: float, now: dt.datetime) -> bytes:
    total_seconds = RESPONSE_TIMEOUT_FACTOR * timeout
    deadline, content = time.monotonic() + total_seconds, bytearray()
    try:
        with httpx.stream("GET", url, timeout=timeout, follow_redirects=True) as response:
            _check_status(response, now)
            check_size(int(response.headers.get("content-length", 0)))
            for chunk in response.iter_bytes():
                content += chunk
                check_size(len(content))
                if time.monotonic() > deadline:
                    raise OilcastError(
                        f"The response took over {total_seconds:g} seconds. Raise fetch.timeout."
                    )
    except tuple(RETRYABLE_ERROR_MESSAGES) as error:
        message = next(text for kind, text in RETRYABLE_ERROR_MESSAGES.items() if isinstance(error, kind))
        raise RetryableDownloadError(message) from None
    except httpx.TooManyRedirects:
        raise OilcastError("The server redirects in a loop.") from None
    except httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError:  # ImportError: a SOCKS proxy
        raise OilcastError("The URL or the proxy's URL is not a valid http or https URL.") from None
    # Without a declared length, a final line break is the only evidence that a CSV file is complete.
    has_length = "content-length" in response.headers or "transfer-encoding" in response.headers
    if content and not has_length and content[-1] not in b"\r\n" and detect_suffix(bytes(content)) == ".csv":
        raise RetryableDownloadError("The response is truncated.")
    return bytes(content)


def _check_status(response: httpx.Response, now: dt.datetime) -> None:
    status = response.status_code
    if status == httpx.codes.OK:
        return
    message = f"The server responded {status} {httpx.codes.get_reason_phrase(status)}."
    if status in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
        raise NotFoundError(message)
    if status < 500 and status not in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS):
        raise OilcastError(message)
    wait_seconds = _parse_retry_after(response.headers.get("retry-after", "0"), now)
    if wait_seconds > MAX_RETRY_AFTER_SECONDS:
        raise OilcastError(f"{message} Its Retry-After is {wait_seconds:,.0f} seconds. Try again later.")
    raise RetryableDownloadError(message, wait_seconds)


def _parse_retry_after(header: str, now: dt.datetime) -> float:
    try:
        return float(header) if header.isdigit() else (parsedate_to_datetime(header) - now).total_seconds()
    except ValueError, TypeError:
        return 0
