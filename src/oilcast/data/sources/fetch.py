"""Update data/ from its sources. Responses go through the store, which validates and merges them."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from typing import Literal

import numpy as np
import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.reader import ParsedSeries, parse_series
from oilcast.data.sources.download import FetchContext, download_url, redact_url
from oilcast.data.sources.futures import download_curve
from oilcast.data.storage.directory import CURVE_SUFFIX, get_curve_market, list_input_files
from oilcast.data.storage.store import ParsedInput, plan_update, write_update
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.calendars import get_business_days
from oilcast.markets.definitions import DEFAULT_URLS, EIA_FUTURES_URL, YAHOO_SCHEME
from oilcast.markets.periods import infer_period, to_days
from oilcast.params import Params
from oilcast.workspace.versioning import require_pulled_data, track_data

THREAD_COUNT = 8
MAX_MISSING_SHARE = 0.02  # of the calendar's trading days; complete histories lack under 1%
# The last date of each discontinued source. It is skipped once the stored curve has its history.
DISCONTINUED_URLS = {EIA_FUTURES_URL: dt.date(2024, 4, 5)}


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["updated", "unchanged", "skipped", "failed"]
    detail: str


def fetch_series(context: FetchContext, names: Sequence[str] = ()) -> Iterator[Outcome]:
    """Update the named series and curves, by default all of the workspace's, and record them in data.dvc.

    The caller holds the data lock, and must not have read `context.snapshot` yet.
    """
    workspace = context.require_workspace()
    require_pulled_data(workspace.root)
    params, files = context.params, list_input_files(workspace.data)
    urls_by_name = {name: urls for name, urls in (DEFAULT_URLS | params.fetch.addresses).items() if urls}
    for name in names:
        if name not in urls_by_name:
            raise OilcastError(
                f"'{name}' has no URL. {suggest_name(name, urls_by_name)} Or give it one under "
                "fetch.addresses in params.yaml."
            )
    default_names = _list_default_names(params, list(files))
    selected_names = list(dict.fromkeys(names)) or [name for name in urls_by_name if name in default_names]
    jobs = [_Job(context, name, urls_by_name[name]) for name in selected_names]
    # Curves come last, since they are validated against the new spot prices.
    jobs.sort(key=lambda job: job.market is not None)
    try:
        with ThreadPool(THREAD_COUNT) as pool:  # its daemon threads do not delay Ctrl-C
            for job, responses in zip(jobs, pool.imap(_Job.download_responses, jobs), strict=True):
                yield job.store_responses(responses)
    finally:
        # Also after an interruption, or when nothing changed since one: Yahoo drops expired contracts.
        if list_input_files(workspace.data):
            track_data(workspace.root)
    if not names:
        for name in sorted(files.keys() - urls_by_name.keys()):
            yield Outcome(name, "skipped", "it has no URL")


def is_fatal(outcome: Outcome, params: Params, names: Sequence[str]) -> bool:
    """Forecasts can do without a current driver or curve, but not without a market or a requested name."""
    is_market = (
        not get_curve_market(outcome.name, params.series) and params.get_series(outcome.name).is_market
    )
    return outcome.status == "failed" and (is_market or outcome.name in names)


def _describe_source(url: str) -> str:
    terms = " (Yahoo's terms allow personal use only)" if url.startswith(YAHOO_SCHEME) else ""
    return redact_url(url) + terms


def _list_default_names(params: Params, file_names: list[str]) -> set[str]:
    """All names with an entry, a URL or a file, and the curves of the markets that use a default source."""
    names = {*params.series, *params.fetch.addresses, *file_names}
    entries = map(params.get_series, (names - params.fetch.addresses.keys()) & DEFAULT_URLS.keys())
    return names | {f"{entry.futures}{CURVE_SUFFIX}" for entry in entries if entry.is_market}


class _Job:
    """A series takes the first response that the store accepts, and a curve takes all."""

    def __init__(self, context: FetchContext, name: str, urls: tuple[str, ...]) -> None:
        self.context, self.name, self.urls = context, name, urls
        self.workspace = context.require_workspace()
        self.market = get_curve_market(name, context.params.series)
        self.failures: list[str] = []

    def download_responses(self) -> Iterator[tuple[str, ParsedInput]]:
        """Runs in a thread. A series' later URLs are requested only as the result is iterated."""
        responses = self._iter_responses()
        return chain(list(islice(responses, None if self.market else 1)), responses)

    def store_responses(self, responses: Iterator[tuple[str, ParsedInput]]) -> Outcome:
        """Runs in the caller's thread, one job at a time."""
        context, updates = self.context, {}
        for url, parsed in responses:
            mode = "fill" if updates and not self.market else "fetch"
            try:
                updates[url] = plan_update(
                    self.workspace.data, self.name, parsed, context.params, context.today, mode
                )
            except OilcastError as error:
                self.failures.append(f"{redact_url(url)}: {error}")
                continue
            write_update(self.workspace, updates[url])
            if not self.market and not self._check_missing_days(url, parsed, updates[url].values):
                break
        has_file = self.name in list_input_files(self.workspace.data)
        state = "the file is unchanged" if has_file else "there is no file"
        summary = "; then ".join(
            f"{update.summary}; from {_describe_source(url)}" for url, update in updates.items()
        )
        detail = "\n".join([summary or state, *self.failures])
        if self.failures and all(url in DISCONTINUED_URLS for url in updates):
            return Outcome(self.name, "failed", detail)
        is_changed = any(update.changed for update in updates.values())
        return Outcome(self.name, "updated" if is_changed else "unchanged", detail)

    def _check_missing_days(self, url: str, parsed: ParsedInput, stored: pd.Series | None) -> bool:
        """Report the past days that a response lacks. True if the stored series lacks many too."""
        if not isinstance(parsed, ParsedSeries) or stored is None or infer_period(stored) != "daily":
            return False
        series_params, dates = self.context.params.get_series(self.name), to_days(stored.index)
        days = np.arange(to_days(parsed.series.index)[0], to_days(parsed.series.index)[-1])
        is_trading_day = np.is_busday(days, busdaycal=get_business_days(series_params.holidays))
        is_trading_day &= series_params.calendar != "none"
        is_absent, is_stored = ~np.isin(days, to_days(parsed.series.index)), np.isin(days, dates)
        is_incomplete = (is_trading_day & ~is_stored).sum() > MAX_MISSING_SHARE * is_trading_day.sum()
        if len(missing := days[is_absent & (is_stored | (is_trading_day & is_incomplete))]):
            self.failures.append(
                f"{redact_url(url)}: the response lacks {len(missing):,} past days from {missing[0]} to "
                f"{missing[-1]}, of which {(is_absent & is_stored).sum():,} are stored and kept."
            )
        return bool(is_incomplete)

    def _iter_responses(self) -> Iterator[tuple[str, ParsedInput]]:
        for url in self.urls:
            try:
                if not self.market:
                    yield url, self._download_series(url)
                elif not self._is_superseded(url):
                    table, failure = download_curve(url, self.market, self.context)
                    if failure:
                        self.failures.append(f"{redact_url(url)}: {failure}")
                    yield url, table
            except OilcastError as error:
                self.failures.append(f"{redact_url(url)}: {error}")

    def _download_series(self, url: str) -> ParsedInput:
        params = self.context.params
        content = download_url(url, params.fetch, self.context.now)
        series_params = params.get_series(self.name)
        if url.startswith(YAHOO_SCHEME) or self.name not in params.fetch.addresses:
            # These keys describe a file that the user added, not a default source's response.
            series_params = series_params.model_copy(update={"date_order": None, "decimal": None})
        if series_params.is_event:
            return read_event_dates(content, series_params)
        return parse_series(content, self.name, series_params)

    def _is_superseded(self, url: str) -> bool:
        path = list_input_files(self.workspace.data).get(self.name)
        if path is None or url not in DISCONTINUED_URLS or len(self.urls) == 1:
            return False
        rows = read_curve_table(path)
        # The history of contracts that are still listed reaches back too, but has no nearby contract.
        is_nearby = (rows["rank"] > 0) | (rows["delivery"] - rows["date"] < pd.Timedelta(days=92))
        return bool((is_nearby & (rows["date"] <= pd.Timestamp(DISCONTINUED_URLS[url]))).any())
