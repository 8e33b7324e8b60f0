"""Update data/ from its sources. Responses go through the store, which validates and merges them."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from typing import Literal

import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.reader import ParsedSeries, read_content
from oilcast.data.sources.download import FetchContext, download_url, redact_url
from oilcast.data.sources.futures import download_curve
from oilcast.data.storage.directory import CURVE_SUFFIX, get_curve_market, list_input_files
from oilcast.data.storage.store import (
    DataUpdate,
    plan_curve_update,
    plan_event_update,
    plan_series_update,
    write_update,
)
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.definitions import DEFAULT_URLS, EIA_FUTURES_URL, YAHOO_SCHEME
from oilcast.params import Params
from oilcast.workspace.versioning import require_pulled_data, track_data

THREAD_COUNT = 8
# The last date of each discontinued source. It is skipped once the stored curve starts by then.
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
                "fetch.addresses "
                "in params.yaml."
            )
    default_names = _list_default_names(params, list(files))
    selected_names = list(dict.fromkeys(names)) or [name for name in urls_by_name if name in default_names]
    jobs = [
        (_CurveJob if get_curve_market(name, params.series) else _SeriesJob)(
            context, name, urls_by_name[name]
        )
        for name in selected_names
    ]
    # Curves come last, since they are validated against the new spot prices.
    jobs.sort(key=lambda job: isinstance(job, _CurveJob))
    try:
        with ThreadPool(THREAD_COUNT) as pool:  # its daemon threads do not delay Ctrl-C
            for job, _ in zip(jobs, pool.imap(lambda job: job.download_responses(), jobs), strict=True):
                yield job.store_responses()
    finally:
        # Also after an interruption, or when nothing changed since one: Yahoo drops expired contracts.
        if list_input_files(workspace.data):
            track_data(workspace.root)
    if not names:
        for name in sorted(files.keys() - urls_by_name.keys()):
            yield Outcome(name, "skipped", "it has no URL")


def is_fatal(outcome: Outcome, params: Params, names: Sequence[str]) -> bool:
    """Forecasts can do without a current driver or curve, but not without a market or a requested name."""
    if outcome.status != "failed" or outcome.name in names:
        return outcome.status == "failed"
    return not get_curve_market(outcome.name, params.series) and params.get_series(outcome.name).is_market


def _list_default_names(params: Params, file_names: list[str]) -> set[str]:
    """All names with an entry, a URL or a file, and the curves of the markets that use a default source."""
    names = {*params.series, *params.fetch.addresses, *file_names}
    specs = [
        params.get_series(name) for name in names - params.fetch.addresses.keys() if name in DEFAULT_URLS
    ]
    return names | {f"{spec.futures}{CURVE_SUFFIX}" for spec in specs if spec.is_market}


@dataclass
class _Job(ABC):
    """`download_responses` runs in a thread. `store_responses` runs in the caller's, one job at a time."""

    context: FetchContext
    name: str
    urls: tuple[str, ...]
    failures: list[str] = field(default_factory=list)

    @abstractmethod
    def download_responses(self) -> None: ...

    @abstractmethod
    def store_responses(self) -> Outcome: ...

    def record_failure(self, url: str, cause: object) -> None:
        self.failures.append(f"{redact_url(url)}: {cause}")

    def apply_update(self, update: DataUpdate, urls: list[str]) -> Outcome:
        write_update(self.context.require_workspace(), update)
        detail = f"{update.summary}; from {' and '.join(map(redact_url, urls))}"
        if all(url in DISCONTINUED_URLS for url in urls) and self.failures:
            return Outcome(self.name, "failed", "\n".join([detail, *self.failures]))
        return Outcome(
            self.name, "updated" if update.changed else "unchanged", "\n".join([detail, *self.failures])
        )

    def report_failure(self) -> Outcome:
        has_file = self.name in list_input_files(self.context.require_workspace().data)
        state = "the file is unchanged" if has_file else "there is no file"
        return Outcome(self.name, "failed", "\n".join([state, *self.failures]))


class _SeriesJob(_Job):
    """Stores the first response that the store accepts."""

    responses: Iterator[tuple[str, ParsedSeries | pd.DatetimeIndex]]

    def download_responses(self) -> None:
        # A later URL is requested only if the earlier ones fail or are rejected.
        responses = self._iter_responses()
        self.responses = chain(list(islice(responses, 1)), responses)

    def _iter_responses(self) -> Iterator[tuple[str, ParsedSeries | pd.DatetimeIndex]]:
        params = self.context.params
        for url in self.urls:
            spec = params.get_series(self.name)
            if url.startswith(YAHOO_SCHEME) or self.name not in params.fetch.addresses:
                # These keys describe a file that the user added, not a default source's response.
                spec = spec.model_copy(update={"date_order": None, "decimal": None})
            try:
                content = download_url(url, params.fetch, self.context.now)
                yield (
                    url,
                    read_event_dates(content, spec)
                    if spec.is_event
                    else read_content(content, self.name, spec),
                )
            except OilcastError as error:
                self.record_failure(url, error)

    def store_responses(self) -> Outcome:
        directory, spec = self.context.require_workspace().data, self.context.params.get_series(self.name)
        for url, parsed in self.responses:
            try:
                if isinstance(parsed, ParsedSeries):
                    update = plan_series_update(directory, self.name, parsed, spec, self.context.today)
                else:
                    update = plan_event_update(directory, self.name, parsed, spec, "fetch")
            except OilcastError as error:
                self.record_failure(url, error)
            else:
                return self.apply_update(update, [url])
        return self.report_failure()


class _CurveJob(_Job):
    """Merges the responses of all URLs."""

    tables: dict[str, pd.DataFrame]

    def download_responses(self) -> None:
        first_date = last_date = None
        if path := list_input_files(self.context.require_workspace().data).get(self.name):
            with suppress(OilcastError):  # the store reports an unreadable file
                first_date, last_date = read_curve_table(path)["date"].iloc[[0, -1]].dt.date
        self.tables = {}
        for url in self.urls:
            end_date = DISCONTINUED_URLS.get(url)
            if end_date and first_date and first_date <= end_date and len(self.urls) > 1:
                continue
            try:
                response = download_curve(url, self.name.removesuffix(CURVE_SUFFIX), last_date, self.context)
            except OilcastError as error:
                self.record_failure(url, error)
            else:
                self.tables[url] = response.table
                if response.failure:
                    self.record_failure(url, response.failure)

    def store_responses(self) -> Outcome:
        context, urls = self.context, list(self.tables)
        plan_update = partial(
            plan_curve_update, context.require_workspace().data, self.name.removesuffix(CURVE_SUFFIX)
        )
        # One invalid source must not block the others, whose contracts disappear when they expire.
        subsets = [urls, *([url] for url in reversed(urls))] if len(urls) > 1 else [urls] * len(urls)
        for subset in subsets:
            try:
                update = plan_update([self.tables[url] for url in subset], context.params, context.today)
            except OilcastError as error:
                self.failures.append(f"{' and '.join(map(redact_url, subset))}: {error}")
            else:
                return self.apply_update(update, subset)
        return self.report_failure()
