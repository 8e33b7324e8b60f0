"""The served champions, reloaded in the background when the registry or the workspace's files change."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.production.live import LiveTask
from oilcast.runtime.console import mask_credentials, print_note
from oilcast.runtime.files import hash_values
from oilcast.runtime.lru import LruCache
from oilcast.serving.champions import Champion, load_market_champions
from oilcast.tracking.registry import Registry, filter_champions
from oilcast.tracking.store import Store
from oilcast.tracking.versions import Version

POLL_SECONDS = 0.5
REMOTE_POLL_SECONDS = 2  # a poll of a tracking server takes several HTTP requests
REFRESH_SECONDS = 30  # between readings of the date, and between retries of a failed reload
MAX_CACHED_RESPONSES = 256
MAX_CACHED_RESULTS = 48

type FileRevision = frozenset[tuple[Path, int, int, int]]


@dataclass(frozen=True, eq=False)
class ServingState:
    """Replaced whole by a reload, so a request sees one consistent set of champions."""

    context: Context
    champions: Mapping[tuple[str, str], Champion]  # by market and sampling: WTI first, finest sampling first
    errors: tuple[str, ...] = ()
    # Both caches expire with this state.
    responses: LruCache[bytes] = field(default_factory=lambda: LruCache(MAX_CACHED_RESPONSES))
    results: LruCache[Any] = field(default_factory=lambda: LruCache(MAX_CACHED_RESULTS))  # of the desk

    @property
    def valid_context(self) -> Context:
        """`context`, or an earlier one if a market's new data is invalid."""
        return min(
            (champion.context for champion in self.champions.values()), key=lambda context: context.now
        )

    @property
    def tasks(self) -> list[LiveTask]:
        return [LiveTask(champion.model, champion.sampling) for champion in self.champions.values()]

    @property
    def registered_champions(self) -> list[Champion]:
        return [champion for champion in self.champions.values() if champion.is_registered]

    def select_champion(self, market: str | None, sampling: str | None = None, status: int = 400) -> Champion:
        """The first match. `status` is that of the response if there is none."""
        for task, champion in self.champions.items():
            if market in (None, task[0]) and sampling in (None, task[1]):
                return champion
        tasks = ", ".join(" ".join(task) for task in self.champions)
        name = " ".join(filter(None, (market, sampling)))
        message = " ".join([f"There is no champion for {name[:60]!r}, only for: {tasks}.", *self.errors])
        raise OilcastError(message) if status == 400 else HTTPException(status, message)


class ChampionPool:
    """After a failed reload it keeps serving the last valid data and models, and reports the errors."""

    def __init__(self, create_context: Callable[[], Context]) -> None:
        self._create_context, self._context = create_context, create_context()
        self._context_errors: list[str] = []
        self._refresh_time = time.monotonic()
        self._loaded_files = self._polled_files = _get_input_revision(self._context)
        versions = _list_champions(self._context)
        self._inputs: object = (self._context, versions, [])
        self.state = _load_state(self._context, versions, {}, [])
        if not self.state.champions:
            raise OilcastError("\n".join(self.state.errors))
        self._record_state()

    @contextmanager
    def watch_workspace(self) -> Generator[None]:
        stop_event = threading.Event()
        is_embedded = Store(self._context.require_workspace()).embedded

        def poll_until_stopped() -> None:
            while not stop_event.wait(POLL_SECONDS if is_embedded else REMOTE_POLL_SECONDS):
                self.poll_workspace()

        threading.Thread(target=poll_until_stopped, name="champion-reload", daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def poll_workspace(self) -> None:
        is_refresh_due = time.monotonic() - self._refresh_time > REFRESH_SECONDS
        previous_files, self._polled_files = self._polled_files, _get_input_revision(self._context)
        if self._polled_files != previous_files:
            return  # a file that changed since the last poll may be half written
        if is_refresh_due or self._polled_files != self._loaded_files:
            self._refresh_context()
        context, errors = self._context, list(self._context_errors)
        try:
            versions = _list_champions(context)
        except Exception as error:
            errors.append(_describe_error("The champions were not reloaded", error))
            versions = []
        inputs = (context, versions, list(errors))
        if inputs != self._inputs:
            champions = self.state.champions
            if versions:
                self.state = _load_state(context, versions, champions, errors)
            else:
                self.state = ServingState(context, champions, tuple(errors))
            self._inputs = inputs
            self._record_state()

    def _refresh_context(self) -> None:
        """A new context drops the parsed data, so the old one stays unless something needs a reload."""
        is_outdated = self._polled_files != self._loaded_files or bool(self.state.errors)
        self._loaded_files, self._refresh_time = self._polled_files, time.monotonic()
        try:
            context = self._create_context()
            context.require_workspace()
        except Exception as error:
            self._context_errors = [_describe_error("The parameters and data were not reloaded", error)]
            return
        self._context_errors = []
        if is_outdated or context.today != self._context.today:
            self._context = context

    def _record_state(self) -> None:
        summaries = [champion.summary for champion in self.state.registered_champions]
        # The same in every worker, so that a page can tell when its results are out of date.
        self.revision = hash_values(sorted(map(str, self._loaded_files)), list(map(str, summaries)))
        for summary in summaries:
            print_note(
                f"{summary.market} {summary.sampling}: {summary.model}, version {summary.version}, "
                f"origin {summary.origin}"
            )
        for error in self.state.errors:
            print_note(f"Warning: {error}")


def get_file_revision(paths: Iterable[Path]) -> FileRevision:
    entries = set()
    for path in paths:
        with suppress(OSError):  # deleted since it was listed
            status = path.stat()
            entries.add((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return frozenset(entries)


def _get_input_revision(context: Context) -> FileRevision:
    workspace = context.require_workspace()
    return get_file_revision(
        [workspace.root / "params.yaml", workspace.params_file, *workspace.data.rglob("*")]
    )


def _list_champions(context: Context) -> list[Version]:
    """Raises if there is none."""
    return filter_champions(Registry(Store(context.require_workspace())).list_active_champions(), None, None)


def _load_state(
    context: Context, versions: list[Version], previous: Mapping[tuple[str, str], Champion], errors: list[str]
) -> ServingState:
    champions: list[Champion] = []
    for market in dict.fromkeys(version.market for version in versions):
        market_champions = [champion for (name, _), champion in previous.items() if name == market]
        try:
            market_champions = load_market_champions(context, market)
        except Exception as error:  # a user's model can raise anything
            errors.append(_describe_error(f"The forecasts of {market} are not up to date", error))
            # Invalid new data must not block a rollback, so try the present champion on the last valid data.
            if market_champions and market_champions[0].context is not context:
                with suppress(Exception):
                    market_champions = load_market_champions(market_champions[0].context, market)
        champions += market_champions
    by_task = {(champion.model.market, str(champion.sampling)): champion for champion in champions}
    return ServingState(context, by_task, tuple(errors))


def _describe_error(consequence: str, error: Exception) -> str:
    return mask_credentials(f"{consequence}: {error if isinstance(error, OilcastError) else repr(error)}")
