"""Progress and notes, on standard error so that results can be piped."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

# Called with a loop's label, the items done and their total. It cancels the loop by raising.
progress_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def print_note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def mask_credentials(message: str) -> str:
    """`message` without the user name and password of any URL."""
    return re.sub(r"://[^/\s]*@", "://***@", message)


def track_progress[Item](items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Report to `progress_listener`, or else show a progress bar if standard error is a terminal."""
    if listener := progress_listener.get():
        for index, item in enumerate(items):
            listener(label, index, total)
            yield item
        return
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    # No refresh thread: fits run in forked processes.
    yield from track(
        items, escape(label), total=total, console=Console(stderr=True), transient=True, auto_refresh=False
    )
