"""What every command on a book starts from."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.definitions import Sampling
from oilcast.models.base import Model
from oilcast.notes import Note
from oilcast.results import Inputs
from oilcast.risk.book.columns import ColumnMap
from oilcast.risk.book.position import Book
from oilcast.risk.book.reader import PositionsSource, read_positions
from oilcast.risk.book.store import BookStore

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.production.live import LiveModel, LiveTask
    from oilcast.risk.valuation import Legs, MarketState
    from oilcast.risk.valuation.market_data import MarketData

# Each context's last date, so that a server's next request reuses its nowcasts and curves.
_MARKET_DATA: WeakKeyDictionary[Context, tuple[dt.date, MarketData]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class BookRequest:
    context: Context
    book: Book
    as_of: dt.date | None = None
    currency: str | None = None  # by default, book.currency in params.yaml
    scenarios: Sequence[str] = ()
    shifts: Sequence[str] = ()
    model: str | type[Model] | None = None  # fitted on request, in place of the champions
    quotes: TableSource | None = None  # by default, the data directory's quotes file
    hedge_markets: Sequence[str] = ()  # outside the book; their prices set the default date too

    @cached_property
    def state(self) -> MarketState:
        """With the shifts, on `as_of` or else on the last date with a price of one of the markets."""
        from oilcast.risk.valuation.shifts import parse_shifts

        markets = [*self.book.markets, *self.hedge_markets]
        state = load_state(self.context, markets, self.as_of, self.currency, self.quotes)
        return state.with_shifts(parse_shifts(self.shifts))

    @cached_property
    def legs(self) -> Legs:
        """Their notes name the book's ignored columns, and the positions that are not valued."""
        from oilcast.risk.valuation import split_book

        return split_book(self.book, self.state)

    def list_notes(self) -> list[Note]:
        """Those of the book, the market state and the data: every result on the book carries them."""
        from oilcast.risk.valuation.notes import describe_state

        return [*self.legs.notes, *describe_state(self.legs, self.state), *self.context.snapshot.notes]

    def load_models(self, markets: Iterable[str], sampling: Sampling | None = None) -> dict[str, LiveModel]:
        from oilcast.production.live import load_live_models

        names = sorted(set(markets))
        return load_live_models(self.context, names, model=self.model, as_of=self.as_of, sampling=sampling)

    def describe_inputs(self, date: dt.date) -> Inputs:
        currency = (self.currency or self.context.params.book.currency).lower()
        return Inputs(self.book.name, date, currency, tuple(self.scenarios), tuple(self.shifts))


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedRequest(BookRequest):
    """With the report's or the server's loaded models, so that no promotion mixes versions in one result."""

    tasks: Sequence[LiveTask]  # each market's finest sampling first
    used_models: dict[str, LiveModel] = field(default_factory=dict)  # by market, as they are loaded

    def load_models(self, markets: Iterable[str], sampling: Sampling | None = None) -> dict[str, LiveModel]:
        if self.model:
            return super().load_models(markets, sampling)
        if self.as_of:
            models = super().load_models(markets, sampling)
        else:
            models = {market: self._select_model(market, sampling) for market in sorted(set(markets))}
        self.used_models.update(models)
        return models

    def _select_model(self, market: str, sampling: Sampling | None) -> LiveModel:
        models = {task: model for model, task in self.tasks if model.market == market}
        if not models:
            known = dict.fromkeys(model.market for model, _ in self.tasks)
            raise OilcastError(f"market={market!r} has no champion. {suggest_name(market, known)}")
        return models[sampling if sampling in models else next(iter(models))]


def read_book(context: Context, positions: PositionsSource, columns: ColumnMap | None = None) -> Book:
    """A text or path that names no file is the name of a stored book, if the workspace has that book."""
    if isinstance(positions, Path | str) and context.workspace and not columns:
        store, name = BookStore(context.workspace), str(positions)
        if store.list_revisions(name) and not Path(name).is_file():
            return store.read_book(name)
    return read_positions(positions, columns, context.params.book.columns)


def load_state(
    context: Context,
    markets: Iterable[str],
    as_of: dt.date | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
) -> MarketState:
    """`markets` set only the default date: a state loads any market when it is first used."""
    import numpy as np

    from oilcast.risk.valuation.market_data import MarketData
    from oilcast.risk.valuation.quote_reader import read_quotes
    from oilcast.risk.valuation.quotes import Quotes
    from oilcast.risk.valuation.state import MarketState, find_latest_date

    tomorrow = context.today + dt.timedelta(days=1)  # it has begun in some time zones
    if as_of and as_of > tomorrow:
        raise OilcastError(f"as_of={as_of} is in the future; expected at most {context.today}.")
    cutoff, entry = as_of or tomorrow, _MARKET_DATA.get(context)
    if entry is None or entry[0] != cutoff:
        entry = (cutoff, MarketData(context.snapshot.as_of(cutoff, context.params), context.params))
        _MARKET_DATA[context] = entry
    data = entry[1]
    date = as_of or find_latest_date(data, markets) or find_latest_date(data, data.list_markets())
    source = _find_quotes_file(context) if quotes is None else quotes
    day = np.datetime64(date or context.today, "D")
    rows = [] if source is None else read_quotes(source, require_dates=quotes is None)
    if late := next((quote for quote in rows if quote.date and quote.date > tomorrow), None):
        raise OilcastError(f"Quotes, row {late.row}: date={late.date} is in the future.")
    currency = (currency or context.params.book.currency).lower()
    state = MarketState(data, day, currency, Quotes(rows, None if as_of else day))
    state.get_exchange_rate()  # an unknown currency fails before any other work
    return state


def _find_quotes_file(context: Context) -> Path | None:
    from oilcast.data.storage.directory import QUOTES_NAME, list_input_files

    directory = context.require_workspace().data if context.data is None else context.data
    return list_input_files(Path(directory)).get(QUOTES_NAME) if isinstance(directory, Path | str) else None
