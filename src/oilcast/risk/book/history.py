"""A book's daily record: its positions, marks and VaR. Lines and files are added, and never changed."""

import datetime as dt
import gzip
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from oilcast.errors import OilcastError
from oilcast.risk.book.position import Book
from oilcast.risk.book.reader import read_positions
from oilcast.risk.book.store import NAME_PATTERN, WORKSPACE_BOOK
from oilcast.risk.book.table import format_positions
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.workspace.paths import Workspace

FIGURE_COLUMNS = ("value", "var", "es", "position_count", "not_valued_count")
COLUMNS = ("date", "recorded_at", "currency", *FIGURE_COLUMNS, "positions_file", "marks_file")


@dataclass(frozen=True)
class BookHistory:
    workspace: Workspace
    name: str

    @property
    def directory(self) -> Path:
        return self.workspace.home / "history" / self.name

    @property
    def path(self) -> Path:
        return self.directory / "days.csv"

    def exists(self) -> bool:
        return (self.name == WORKSPACE_BOOK or bool(NAME_PATTERN.fullmatch(self.name))) and self.path.exists()

    def read_days(self) -> pd.DataFrame:
        """Each date's last line, oldest date first."""
        if not self.exists():
            raise OilcastError(
                f"book={self.name[:80]!r} has no history. `oilcast update` records each book that is listed "
                "under book.tracked in params.yaml."
            )
        lines = pd.read_csv(self.path, parse_dates=["date"])
        return lines.drop_duplicates("date", keep="last").sort_values("date", ignore_index=True)

    def read_books(self) -> dict[dt.date, Book]:
        """The book that was held from the close of each recorded date."""
        days = self.read_days()
        books = {
            file: replace(read_positions(self.directory / file), name=f"{self.name}, as held")
            for file in days["positions_file"].unique()
        }
        return {
            date: books[file] for date, file in zip(days["date"].dt.date, days["positions_file"], strict=True)
        }

    def append_day(
        self,
        date: dt.date,
        now: dt.datetime,
        currency: str,
        book: Book,
        marks: bytes,
        figures: Mapping[str, float],
    ) -> bool:
        """False if the last line already has this content. `marks` is CSV."""
        positions = format_positions(book.positions)
        files = {f"positions/{hash_values(positions)}.csv": positions}
        if marks:
            files[f"marks/{date}-{hash_values(marks)[:8]}.csv.gz"] = gzip.compress(marks, mtime=0)
        numbers = [
            f"{figures[name]:z.2f}".removesuffix(".00") if name in figures else "" for name in FIGURE_COLUMNS
        ]
        content = ",".join([currency, *numbers, *files, *([] if marks else [""])])
        with self.workspace.lock("history"):
            lines = self.path.read_text().splitlines() if self.path.exists() else [",".join(COLUMNS)]
            if lines[-1].split(",", 2)[::2] == [str(date), content]:
                return False
            for file, data in files.items():
                if not (self.directory / file).exists():
                    write_atomic(self.directory / file, data)
            lines.append(f"{date},{now.isoformat(timespec='seconds')},{content}")
            write_atomic(self.path, "\n".join([*lines, ""]))
        return True
