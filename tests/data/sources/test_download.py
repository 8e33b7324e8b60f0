import datetime as dt
from email.utils import format_datetime

import pandas as pd
import pytest

from oilcast.data.sources.download import download_url, redact_url
from oilcast.errors import OilcastError
from oilcast.params.series import FetchParams

SECRET = "hunter2"
NOW = dt.datetime(2026, 1, 8, 2, tzinfo=dt.UTC)  # 7 January in New York
CLOSES = pd.Series([1.5, 2.5, 3.5], pd.date_range("2026-01-05", periods=3))
UNAVAILABLE = (503, "", {})


def test_retries_back_off_and_honor_retry_after(server, sleep_seconds):
    retry_time = format_datetime(NOW + dt.timedelta(seconds=100), usegmt=True)
    errors = [UNAVAILABLE, UNAVAILABLE, (429, "", {"Retry-After": 7}), (503, "", {"Retry-After": retry_time})]
    server.responses[""] = [*errors, "ok"]
    assert download_url(server.url, FetchParams(retries=4), NOW) == b"ok"
    assert sleep_seconds == [0.5, 1, 7, 100]


@pytest.mark.parametrize(
    ("response", "request_count"),
    [(UNAVAILABLE, 4), ((404, "", {}), 1), ((429, "", {"Retry-After": 86400}), 1)],
)
def test_retry_count_is_limited(server, sleep_seconds, response, request_count):
    server.responses[""] = response
    with pytest.raises(OilcastError, match=str(response[0])):
        download_url(server.url, FetchParams(), NOW)
    assert len(server.requested_keys) == request_count


def test_proxy_and_environment_variables_apply(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("PRICES_KEY", SECRET)
    server.responses["wti"] = "ok"
    assert download_url(f"{server.url}/wti?key=$PRICES_KEY", FetchParams(), NOW) == b"ok"
    assert server.targets == [f"{server.url}/wti?key={SECRET}"]  # only a proxy receives the absolute URL


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"https://me:{SECRET}@prices.example:8443/{SECRET}?key={SECRET}", "prices.example:8443"),
        (f"https://me:1/{SECRET}@prices.example/", "prices.example"),
        (f"https://prices.example/?user=me@{SECRET}", "a URL"),
        (f"me:{SECRET}", "a URL"),
    ],
)
def test_redaction_keeps_only_the_host(url, expected):
    assert redact_url(url) == expected


def test_yahoo_omits_the_exchanges_current_date(server):
    server.responses["CL=F"] = CLOSES
    assert download_url("yahoo:CL=F", FetchParams(), NOW) == b"Date,Close\n2026-01-05,1.5\n2026-01-06,2.5\n"


@pytest.mark.parametrize("status", [200, 429, 503])
def test_yahoo_failures_are_retried(server, sleep_seconds, status):
    # yfinance itself repeats a request once after an error status.
    server.responses[f"S{status}"] = [(status, "", {})] * (2 if status == 200 else 4) + [CLOSES]
    assert download_url(f"yahoo:S{status}", FetchParams(), NOW).endswith(b"2.5\n")
    assert sleep_seconds == ([20, 20] if status == 429 else [0.5, 1])


def test_unlisted_yahoo_symbol_is_not_retried(sleep_seconds):
    with pytest.raises(OilcastError, match="does not list"):
        download_url("yahoo:UNLISTED", FetchParams(), NOW)
    assert sleep_seconds == []
