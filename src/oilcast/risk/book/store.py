"""A workspace's named books. Saving adds a revision, and no revision is ever changed."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from pathlib import Path

from oilcast.errors import OilcastError, suggest_name
from oilcast.risk.book.position import Book
from oilcast.risk.book.reader import read_positions
from oilcast.risk.book.table import format_positions
from oilcast.runtime.files import write_atomic
from oilcast.workspace.paths import Workspace

WORKSPACE_BOOK = "positions.csv"  # the file in the root, which its owner edits; it has no revisions
NAME_PATTERN = re.compile(r"[^\W_](?:[\w -]{0,58}[^\W_])?")
TIME_FORMAT = "%Y%m%dT%H%M%SZ"


class UnknownBookError(OilcastError):
    """There is no such book or revision."""


class RevisionConflictError(OilcastError):
    """The book was saved by someone else in the meantime."""


@dataclass(frozen=True)
class Revision:
    number: int  # from 1
    saved_at: dt.datetime
    path: Path  # a positions file


@dataclass(frozen=True)
class BookStore:
    workspace: Workspace

    @property
    def directory(self) -> Path:
        return self.workspace.home / "books"

    def list_names(self) -> list[str]:
        names = sorted(
            {path.parent.name for path in self.directory.glob("*/[0-9]*-*Z.csv")}, key=str.casefold
        )
        return [WORKSPACE_BOOK, *names] if (self.workspace.root / WORKSPACE_BOOK).is_file() else names

    def list_revisions(self, name: str) -> list[Revision]:
        """Oldest first."""
        if not NAME_PATTERN.fullmatch(name):
            return []
        revisions = []
        for path in (self.directory / name).glob("*.csv"):
            if match := re.fullmatch(r"(\d+)-(\d{8}T\d{6}Z)", path.stem):
                saved_at = dt.datetime.strptime(match[2], TIME_FORMAT).replace(tzinfo=dt.UTC)
                revisions.append(Revision(int(match[1]), saved_at, path))
        return sorted(revisions, key=lambda revision: revision.number)

    def read_book(self, name: str, revision: int | None = None) -> Book:
        """By default the latest revision. The name of an earlier one has its number."""
        if name not in (names := self.list_names()):
            raise UnknownBookError(f"book={name[:80]!r} is unknown. {suggest_name(name[:80], names)}")
        if name == WORKSPACE_BOOK and revision is None:
            return read_positions(self.workspace.root / name, None, self.workspace.params.book.columns)
        paths = {saved.number: saved.path for saved in self.list_revisions(name)}
        if revision is not None and revision not in paths:
            raise UnknownBookError(f"book={name!r} has no revision {revision}.")
        is_latest = revision in (None, max(paths))
        book = read_positions(paths[revision or max(paths)])
        return replace(book, name=name if is_latest else f"{name}, revision {revision}")

    def save_book(
        self, name: str, book: Book, now: dt.datetime, base_revision: int | None = None
    ) -> Revision:
        """`base_revision` is the one that was edited, or 0 for a new book. Equal content adds no revision."""
        if not NAME_PATTERN.fullmatch(name):
            raise OilcastError(
                f"name={name[:80]!r} is invalid; expected up to 60 letters and digits, with spaces, hyphens "
                "or underscores between them."
            )
        content = format_positions(book.positions)
        with self.workspace.lock("books"):
            for other in self.list_names():
                if other != name and other.casefold() == name.casefold():
                    raise OilcastError(f"name={name!r} differs from the book {other!r} only in case.")
            revisions = self.list_revisions(name)
            if revisions and revisions[-1].path.read_bytes() == content:
                return revisions[-1]
            number = revisions[-1].number if revisions else 0
            if base_revision not in (None, number):
                raise RevisionConflictError(
                    f"book={name!r} is now at revision {number}. Reload it, or save under another name."
                )
            path = self.directory / name / f"{number + 1:04}-{now.astimezone(dt.UTC):{TIME_FORMAT}}.csv"
            write_atomic(path, content)
            return self.list_revisions(name)[-1]
