"""Daily closes from Yahoo Finance."""

import datetime as dt
import threading
import time

from oilcast.data.sources.retries import NotFoundError, RetryableDownloadError

REQUEST_PAUSE_SECONDS = 0.5  # Yahoo throttles faster scans
RATE_LIMIT_WAIT_SECONDS = 20
_request_lock = threading.Lock()


class EmptyResponseError(RetryableDownloadError, NotFoundError):
    """Yahoo gives no rows both for a symbol that it lacks and for some transient failures."""


def download_closes(symbol: str, timeout: float, now: dt.datetime, start: dt.date | None = None) -> bytes:
    """The adjusted closes from `start`, or all of them, as CSV. One attempt."""
    import yfinance
    from yfinance.exceptions import YFPricesMissingError, YFRateLimitError, YFTzMissingError

    yfinance.config.debug.hide_exceptions = False  # by default it logs a failure and returns an empty frame
    yfinance.data.YfData.cache_get.cache_clear()  # it would repeat a cached error response
    date_range = {"period": "max"} if start is None else {"start": start.isoformat()}
    try:
        with _request_lock:
            time.sleep(REQUEST_PAUSE_SECONDS)
        history = yfinance.Ticker(symbol).history(**date_range, auto_adjust=True, timeout=timeout)
    except Exception as error:  # yfinance propagates the exceptions of several libraries
        if isinstance(error, YFTzMissingError) or getattr(error, "yahoo_reason", None):
            raise NotFoundError("Yahoo does not list the symbol.") from None
        if isinstance(error, YFPricesMissingError):
            raise EmptyResponseError("Yahoo returned no prices.") from None
        if isinstance(error, YFRateLimitError):
            raise RetryableDownloadError("Yahoo limits the request rate.", RATE_LIMIT_WAIT_SECONDS) from None
        raise RetryableDownloadError(f"The request failed ({type(error).__name__}).") from None
    if history.empty:
        raise EmptyResponseError("Yahoo returned no prices.")
    # The row of the exchange's current date holds the latest trade, not a close.
    closes = history["Close"][history.index.date < now.astimezone(history.index.tz).date()].dropna()
    if closes.empty:
        raise NotFoundError("Yahoo has no close before today.")
    return closes.round(4).rename_axis("Date").to_csv(date_format="%Y-%m-%d", lineterminator="\n").encode()
