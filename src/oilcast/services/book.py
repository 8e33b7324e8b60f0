"""What every command on a book starts from."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oilcast.context import Context
from oilcast.models.base import Model
from oilcast.results import Inputs
from oilcast.risk.book.position import Book

if TYPE_CHECKING:
    from oilcast.production.live import LiveModel


@dataclass(frozen=True, eq=False)
class BookRequest:
    context: Context
    book: Book
    as_of: dt.date | None = None
    currency: str | None = None  # by default, book.currency in params.yaml
    scenarios: Sequence[str] = ()
    shifts: Sequence[str] = ()
    model: str | type[Model] | None = None  # fitted on request, in place of the champions

    def load_models(self, markets: Iterable[str]) -> dict[str, LiveModel]:
        from oilcast.production.live import load_live_models

        return load_live_models(self.context, sorted(set(markets)), model=self.model, as_of=self.as_of)

    def describe_inputs(self, date: dt.date) -> Inputs:
        currency = (self.currency or self.context.params.book.currency).lower()
        return Inputs(self.book.name, date, currency, tuple(self.scenarios), tuple(self.shifts))
