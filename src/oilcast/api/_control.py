"""A book's limits and its daily record."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.services.history import HistoryResult
    from oilcast.services.limits import LimitsResult

__all__ = ["history", "limits"]


def limits(
    positions: PositionsSource,
    *,
    as_of: dt.date | str | None = None,
    shifts: str | Sequence[str] = (),
    currency: str | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> LimitsResult:
    """How much of each limit under `book.limits` in params.yaml the book uses (`.table`)."""
    from oilcast.services.book import BookRequest, to_date
    from oilcast.services.book_input import read_book
    from oilcast.services.limits import measure_limits

    context = create_context(data)
    book, texts = read_book(context, positions, columns), [shifts] if isinstance(shifts, str) else shifts
    return measure_limits(
        BookRequest(context, book, to_date(as_of, "as_of"), currency, shifts=texts, model=model)
    )


def history(book: str = "positions.csv") -> HistoryResult:
    """The value and VaR that `update` has recorded for a tracked book, newest first (`.table`)."""
    from oilcast.services.history import read_history

    return read_history(create_context(), book)
