"""The daily job's record of the tracked books."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.results import Column, Inputs, Result, Table
from oilcast.risk.book.history import BookHistory
from oilcast.risk.book.position import Book
from oilcast.risk.book.store import WORKSPACE_BOOK, BookStore
from oilcast.services.book.request import BookRequest

if TYPE_CHECKING:
    from oilcast.risk.var.results import RiskResult
    from oilcast.services.book.value import ValueResult

REPORT_HORIZONS = (1, 10)
HISTORY_COLUMNS = [
    Column("date", "date", "date"),
    Column("currency", "currency"),
    Column("value", "value", "money"),
    Column("var", "1-day 99% VaR", "money"),
    Column("es", "ES", "money"),
    Column("position_count", "positions", "integer"),
    Column("not_valued_count", "not valued", "integer"),
]


@dataclass(frozen=True, kw_only=True)
class HistoryResult(Result):
    table: pd.DataFrame  # newest first

    def describe_tables(self) -> list[Table]:
        return [Table("history", "History", self.table, HISTORY_COLUMNS, max_rows=30)]


def list_tracked_books(context: Context) -> list[str]:
    """A workspace need not have a positions.csv. Any other missing book is an error when it is read."""
    has_file = (context.require_workspace().root / WORKSPACE_BOOK).is_file()
    return [name for name in context.params.book.tracked if has_file or name != WORKSPACE_BOOK]


def read_held_books(context: Context, name: str) -> dict[dt.date, Book]:
    return BookHistory(context.require_workspace(), name).read_books()


def find_book_name(context: Context, positions: object) -> str:
    """The name under which `positions` is recorded. Another directory's file of that name is another book."""
    if isinstance(positions, Path | str):
        path, own_path = Path(positions), context.require_workspace().root / WORKSPACE_BOOK
        if not path.is_file():
            return str(positions)
        if path.resolve() == own_path.resolve():
            return WORKSPACE_BOOK
    raise OilcastError(
        f"These positions have no history; expected the workspace's {WORKSPACE_BOOK}, or the name of a "
        "stored book."
    )


def read_history(context: Context, name: str) -> HistoryResult:
    days = BookHistory(context.require_workspace(), name).read_days().iloc[::-1].reset_index(drop=True)
    return HistoryResult(inputs=Inputs(name, days["date"][0].date(), days["currency"][0]), table=days)


class BookResults:
    """Each book's value and VaR, computed once for its record, its limits and the report.

    They are keyed by the book alone, so the requests for one book must not differ in date or scenario.
    """

    def __init__(self) -> None:
        self._values: dict[Book, ValueResult] = {}
        self._risks: dict[Book, RiskResult] = {}

    def value_book(self, request: BookRequest) -> ValueResult:
        from oilcast.services.book.value import value_book

        if request.book not in self._values:
            self._values[request.book] = value_book(request)
        return self._values[request.book]

    def measure_risk(self, request: BookRequest, horizons: Sequence[int] = REPORT_HORIZONS) -> RiskResult:
        """At 99%. The result may have further horizons."""
        from oilcast.services.book.risk import measure_risk

        risk = self._risks.get(request.book)
        if risk is None or not set(horizons) <= set(risk.table["horizon"]):
            risk = self._risks[request.book] = measure_risk(request, horizons, 0.99)
        return risk


def get_daily_total(risk: RiskResult) -> pd.Series:
    """The whole book's 1-day row, whose VaR is recorded and which a limit bounds."""
    return risk.table[risk.table["horizon"] == 1].iloc[-1]


def record_books(context: Context, results: BookResults | None = None) -> list[str]:
    """Returns a line for each book that got a new record. One book's error does not stop the others."""
    lines, errors = [], []
    for name in list_tracked_books(context):
        try:
            lines += _record_book(context, name, results or BookResults())
        except OilcastError as error:
            errors.append(f"{name}: {error}")
    if errors:
        raise OilcastError(" ".join(errors))
    return lines


def _record_book(context: Context, name: str, results: BookResults) -> list[str]:
    from oilcast.reporting.export import to_csv

    workspace = context.require_workspace()
    request = BookRequest(context, BookStore(workspace).read_book(name))
    date, marks = request.state.date.item(), b""
    figures: dict[str, float] = {"position_count": len(request.book.positions)}
    try:
        values = results.value_book(request)
        marks, figures["not_valued_count"] = to_csv(values.table), len(values.not_valued)
        if request.legs.positions:
            figures["value"] = values.table["value"].iloc[-1]
            horizons = REPORT_HORIZONS if name == WORKSPACE_BOOK else [1]  # the report shows that book
            total = get_daily_total(results.measure_risk(request, horizons))
            figures |= {"var": total["var"], "es": total["es"]}
    finally:  # the positions cannot be recovered later, and the figures can
        is_new = BookHistory(workspace, name).append_day(
            date, context.now, request.state.currency, request.book, marks, figures
        )
    return [f"Recorded the book {name} on {date}."] if is_new else []
