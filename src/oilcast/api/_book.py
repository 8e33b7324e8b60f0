"""The arguments that all functions on a book share."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.services.book import BookRequest


def create_request(
    positions: PositionsSource,
    columns: ColumnMap | None,
    data: DataSource | None,
    as_of: dt.date | str | None,
    currency: str | None,
    quotes: TableSource | None = None,
    model: str | type[Model] | None = None,
    scenarios: str | Sequence[str] = (),
    shifts: str | Sequence[str] = (),
) -> BookRequest:
    from oilcast.services.book import BookRequest, to_date
    from oilcast.services.book_input import read_book

    context = create_context(data)
    book, date = read_book(context, positions, columns), to_date(as_of, "as_of")
    return BookRequest(context, book, date, currency, to_list(scenarios), to_list(shifts), model, quotes)


def to_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
