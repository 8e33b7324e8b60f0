"""A book's limits and its daily record."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oilcast.api._book import create_request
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
    from oilcast.services.limits import measure_limits

    return measure_limits(
        create_request(positions, columns, data, as_of, currency, model=model, shifts=shifts)
    )


def history(book: str = "positions.csv") -> HistoryResult:
    """The value and VaR that `update` has recorded for a tracked book, newest first (`.table`)."""
    from oilcast.services.history import read_history

    return read_history(create_context(), book)
