"""Values, and their changes."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oilcast.api._book import create_request
from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.errors import OilcastError

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.services.pnl import PnlResult
    from oilcast.services.value import ValueResult

__all__ = ["pnl", "value"]


def value(
    positions: PositionsSource,
    *,
    as_of: dt.date | str | None = None,
    shifts: str | Sequence[str] = (),
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
) -> ValueResult:
    """Each position's discounted value and Greeks at the forward curve, and their total (`.table`).

    `shifts` are such as "+10%", "wti=-30%" or "vol=+5". `quotes` holds forward prices and volatilities by
    month. `.deltas` is by market and month, and `.positions` says how each row was read.
    """
    from oilcast.services.value import value_book

    return value_book(create_request(positions, columns, data, as_of, currency, quotes, shifts=shifts))


def pnl(
    positions: PositionsSource | Mapping[dt.date | str, PositionsSource],
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    *,
    history: bool = False,
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
) -> PnlResult:
    """The change in value from the close of `start` to that of `end`, by day and cause (`.table`).

    By default it is the last day's. `positions` may map dates to the books that were held from their close.
    With `history`, it names a book whose recorded positions `oilcast update` keeps.
    """
    from oilcast.services.book import BookRequest, to_date
    from oilcast.services.book_input import read_book
    from oilcast.services.history import read_held_books
    from oilcast.services.pnl import explain_pnl

    context = create_context(data)
    if history:
        books = read_held_books(context, str(positions))
    elif isinstance(positions, Mapping):
        books = {
            to_date(key, "positions") or dt.date.min: read_book(context, source, columns)
            for key, source in positions.items()
        }
    else:
        books = {dt.date.min: read_book(context, positions, columns)}
    if not books:
        raise OilcastError("positions is empty; expected a book, or a mapping of dates to books.")
    request = BookRequest(context, books[max(books)], to_date(as_of, "as_of"), currency, quotes=quotes)
    return explain_pnl(request, to_date(start, "start"), to_date(end, "end"), books)
