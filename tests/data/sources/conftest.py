"""A loopback server that stands in for every source. No test here can reach another host."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pytest

from oilcast.data.sources import fetch, yahoo

NOT_FOUND = (404, json.dumps({"chart": {"result": None, "error": {"description": "No data found"}}}), {})


class SourceServer(ThreadingHTTPServer):
    """`responses` maps a file name, FRED id or Yahoo symbol to a response or a list of successive ones.

    A response is a body, a tuple of status, body and headers, a Series, or None for no response.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.requested_keys, self.targets = {}, [], []
        self.is_closing = threading.Event()

    def rewrite_url(self, url):
        return url if url.startswith("yahoo:") else f"{self.url}/{url.split('/', 3)[3]}"


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        target = urlsplit(self.path)
        query = parse_qs(target.query)
        key = query.get("id", [unquote(target.path.rpartition("/")[2])])[0]
        self.server.requested_keys.append(key)
        self.server.targets.append(self.path)
        response = self.server.responses.get(key, NOT_FOUND)
        if key == "quote":  # yfinance's second lookup of an unknown symbol
            response = json.dumps({"quoteResponse": {"result": []}})
        if isinstance(response, list):
            response = response.pop(0) if len(response) > 1 else response[0]
        if response is None:
            self.server.is_closing.wait()
            return
        if isinstance(response, pd.Series):
            response = format_yahoo_chart(response, query) if "/chart/" in target.path else response.to_csv()
        status, body, headers = response if isinstance(response, tuple) else (200, response, {})
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def format_yahoo_chart(closes, query):
    seconds = closes.index.tz_localize("America/New_York").as_unit("s").asi8
    is_requested = seconds >= int(query.get("period1", [0])[0])
    values = closes[is_requested].tolist()
    quote = dict.fromkeys(("open", "high", "low", "close"), values) | {"volume": [1] * len(values)}
    result = {
        "meta": {"exchangeTimezoneName": "America/New_York", "instrumentType": "FUTURE", "currency": "USD"},
        "timestamp": seconds[is_requested].tolist(),
        "indicators": {"quote": [quote], "adjclose": [{"adjclose": values}]},
    }
    return json.dumps({"chart": {"result": [result], "error": None}})


@pytest.fixture(scope="session")
def yfinance_cache(tmp_path_factory):
    import yfinance

    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))


@pytest.fixture(autouse=True)
def server(monkeypatch, yfinance_cache):
    from yfinance.data import YfData

    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with SourceServer() as server:
        urls = {name: tuple(map(server.rewrite_url, urls)) for name, urls in fetch.DEFAULT_URLS.items()}
        end_dates = {server.rewrite_url(url): date for url, date in fetch.DISCONTINUED_URLS.items()}
        monkeypatch.setattr(fetch, "DEFAULT_URLS", urls)
        monkeypatch.setattr(fetch, "DISCONTINUED_URLS", end_dates)
        monkeypatch.setattr(yahoo, "REQUEST_PAUSE_SECONDS", 0)
        # yfinance has two ways to the network: its cookie handshake, and this method.
        make_request = YfData._make_request
        monkeypatch.setattr(YfData, "_get_cookie_and_crumb", lambda *_: (None, "basic"))
        monkeypatch.setattr(
            YfData,
            "_make_request",
            lambda self, url, *args, **options: make_request(self, server.rewrite_url(url), *args, **options),
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_closing.set()
        server.shutdown()


@pytest.fixture
def sleep_seconds(monkeypatch):
    """The durations that the code passed to `time.sleep`, which returns at once."""
    durations = []
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and durations.append(seconds))
    return durations
