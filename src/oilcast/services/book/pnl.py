"""The change in a book's value by day, explained."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.results import Column, Result, Table
from oilcast.risk.attribution import attribute_change
from oilcast.risk.book.position import TOTAL_NAME, Book
from oilcast.risk.notes import format_names
from oilcast.risk.valuation import (
    LegInputs,
    Legs,
    MarketState,
    Underlying,
    get_inputs,
    split_book,
    value_legs,
)
from oilcast.risk.valuation.notes import describe_state
from oilcast.runtime.console import track_progress
from oilcast.services.book.request import BookRequest, load_state
from oilcast.services.book.value import describe_omissions, describe_unvalued_tables, tabulate_unvalued

CAUSES = {
    "price_level": "level",
    "curve_shape": "shape",
    "basis": "basis",
    "volatility": "volatility",
    "time": "time",
    "interest_rate": "rate",
    "currency": "currency",
    "new_trades": "new trades",
    "settlements": "settlements",
    "unexplained": "unexplained",
}
FIGURES = ["value", "change", *CAUSES]
MAX_DAYS = 2600


@dataclass(frozen=True, kw_only=True)
class PnlResult(Result):
    """The causes add up to `change`. `settlements` is the value that left the book as cash, negated."""

    start: dt.date
    table: pd.DataFrame  # a row for each day after `start`, and the total
    positions: pd.DataFrame  # the totals by position
    not_valued: pd.DataFrame

    def describe_tables(self) -> list[Table]:
        figures = [Column(name, CAUSES.get(name, name), "money") for name in FIGURES]
        title, caption = f"Change in value since {self.start}", describe_omissions(self.not_valued)
        return [
            Table("pnl", title, self.table, [Column("date", "date"), *figures], caption, rank_by="change"),
            Table(
                "positions",
                "By position",
                self.positions,
                [Column("name", "position"), *figures],
                rank_by="change",
            ),
            *describe_unvalued_tables(self.not_valued),
        ]


class _Holdings:
    """The legs that are held on each date, which must be requested in ascending order."""

    def __init__(self, books: Mapping[dt.date, Book], state: MarketState) -> None:
        self.books, self.state, self.dates = books, state, sorted(books)
        self.notes: list[Note] = []
        self.unvalued: list[pd.DataFrame] = []
        self.name_indices: dict[str, int] = {}
        self._entry_prices: dict[tuple[str, Underlying], float] = {}
        self._current: tuple[Book, Legs, np.ndarray, np.ndarray] | None = None
        self._held: tuple[np.ndarray, Legs] | None = None

    def get_legs(self, date: np.datetime64) -> tuple[Legs, np.ndarray]:
        """The open legs, as one object while they do not change, and each one's index in `name_indices`."""
        index = int(np.searchsorted(np.array(self.dates, "datetime64[D]"), date, side="right"))
        book = self.books[self.dates[index - 1]] if index else Book(())
        if self._current is None or self._current[0] != book:
            last_date = min([self.state.date.item(), *self.dates[index : index + 1]])
            legs = split_book(book, self.state.with_date(last_date), include_later_trades=True)
            self.notes += legs.notes
            self.unvalued.append(tabulate_unvalued(legs))
            names = [self.name_indices.setdefault(p.name, len(self.name_indices)) for p in legs.positions]
            trade_dates = np.array([position.trade_date for position in legs.positions], "datetime64[D]")
            self._current, self._held = (book, legs, np.array(names, int), trade_dates), None
        _, legs, name_indices, trade_dates = self._current
        is_held = ~(trade_dates[legs.position_indices] > date) & ~(legs.payment_dates < date)
        if self._held is None or not np.array_equal(self._held[0], is_held):
            self._held = (is_held, self._set_entry_prices(legs.select(is_held), date))
        return self._held[1], name_indices[legs.position_indices[is_held]]

    def _set_entry_prices(self, legs: Legs, date: np.datetime64) -> Legs:
        """A future without an entry price is entered at the settlement of the first day that it is held."""
        strikes = legs.strikes.copy()
        for index in np.flatnonzero(legs.is_margined):
            position, underlying = (
                legs.positions[legs.position_indices[index]],
                legs.underlyings[legs.underlying_indices[index]],
            )
            if position.strike is None:
                if (key := (position.name, underlying)) not in self._entry_prices:
                    self._entry_prices[key] = (
                        self.state.with_date(date).price_underlyings([underlying]).averages[0]
                    )
                strikes[index] = self._entry_prices[key]
        return replace(legs, strikes=strikes)


def explain_pnl(
    request: BookRequest,
    start: dt.date | None = None,
    end: dt.date | None = None,
    books: Mapping[dt.date, Book] | None = None,
) -> PnlResult:
    """From the close of `start` to that of `end`; by default the last day with prices.

    `books` replaces the request's book: each is held from the close of its date until the next one's.
    """
    if request.shifts or request.scenarios:
        raise OilcastError("P&L is explained at the market's prices, so it takes no shift or scenario.")
    if end and request.as_of and end > request.as_of:
        raise OilcastError(f"end={end} is after as_of={request.as_of}. Give one of them.")
    books = books or {dt.date.min: request.book}
    markets = {market for book in books.values() for market in book.markets}
    state = load_state(request.context, markets, end or request.as_of, request.currency, request.quotes)
    dates = _list_dates(state, markets, start)
    holdings, unpriced_names = _Holdings(books, state), set()

    @lru_cache(maxsize=3)
    def get_day_inputs(legs: Legs, date: np.datetime64) -> LegInputs:
        return get_inputs(legs, state.with_date(date))

    def compute_values(legs: Legs, date: np.datetime64) -> np.ndarray:
        values = value_legs(legs, get_day_inputs(legs, date)).value
        is_unpriced = np.isnan(legs.sum_by_position(values))
        unpriced_names.update(legs.positions[index].name for index in np.flatnonzero(is_unpriced))
        return np.where(is_unpriced[legs.position_indices], np.nan, values)

    def sum_by_name(indices: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(indices, np.nan_to_num(amounts), len(holdings.name_indices)).astype(float)

    legs, names = holdings.get_legs(dates[0])
    values, notes = compute_values(legs, dates[0]), describe_state(legs, state.with_date(dates[0]))
    daily_rows, totals = [], np.zeros((0, len(FIGURES)))
    for previous, date in track_progress(pairwise(dates), "Explaining days", len(dates) - 1):
        inputs = (get_day_inputs(legs, day) for day in (previous, date))
        causes = attribute_change(legs, state.with_date(previous), state.with_date(date), *inputs)
        new_legs, new_names = holdings.get_legs(date)
        new_values = compute_values(new_legs, date)
        row = {cause: sum_by_name(names, amounts * ~np.isnan(values)) for cause, amounts in causes.items()}
        row["value"] = sum_by_name(new_names, new_values)
        row["change"] = row["value"] - sum_by_name(names, values)
        row["new_trades"] = row["value"] - sum_by_name(names, compute_values(legs, date))
        row["unexplained"] = row["change"] - sum(row[cause] for cause in CAUSES if cause in row)
        figures = np.column_stack([row[name] for name in FIGURES])
        daily_rows.append(figures.sum(axis=0))
        totals = np.pad(totals, ((0, len(figures) - len(totals)), (0, 0))) + figures
        totals[:, 0] = row["value"]
        legs, names, values = new_legs, new_names, new_values

    final_notes = describe_state(legs, state)
    codes = {(note.code, note.subject) for note in final_notes}
    notes = [*final_notes, *(note for note in notes if (note.code, note.subject) not in codes)]
    notes = [*holdings.notes, *notes, *request.context.snapshot.notes]
    if (first_date := min(books)) > dates[0].item():
        text = f"The first book is of {first_date}, so its whole value counts as new trades then."
        notes.append(Note("first_book", "", "warning", text))
    if unpriced_names:
        text = f"Counted as zero on days without a price: {format_names(sorted(unpriced_names))}."
        notes.append(Note("not_valued", "", "warning", text))
    table = pd.DataFrame(np.array([*daily_rows, totals.sum(axis=0)]).round(2) + 0.0, columns=FIGURES)
    table.insert(0, "date", [*map(str, dates[1:]), TOTAL_NAME])
    positions = pd.DataFrame(totals.round(2) + 0.0, columns=FIGURES)
    positions.insert(0, "name", list(holdings.name_indices))
    return PnlResult(
        inputs=request.describe_inputs(state.date.item()),
        notes=tuple(dict.fromkeys(notes)),
        start=dates[0].item(),
        table=table,
        positions=positions,
        not_valued=pd.concat(holdings.unvalued).drop_duplicates(ignore_index=True),
    )


def _list_dates(state: MarketState, markets: set[str], start: dt.date | None) -> np.ndarray:
    """`start`, each later day with a price of one of the markets, and the state's date."""
    arrays = [state.get_market(name).dates for name in markets if state.has_market(name)]
    arrays.append(np.array([quote.date for quote in state.quotes.quotes if quote.date], "datetime64[D]"))
    dates = np.unique(np.concatenate(arrays))
    dates = dates[dates < state.date]
    if start is None and not len(dates):
        raise OilcastError(f"The book's markets have no price before {state.date}. Give start.")
    first_date = np.datetime64(start, "D") if start else dates[-1]
    if first_date >= state.date:
        raise OilcastError(f"start={start} is out of range; expected a date before end={state.date}.")
    if (dates > first_date).sum() >= MAX_DAYS:
        raise OilcastError(f"start={start} is too early; expected at most {MAX_DAYS:,} days with prices.")
    return np.concatenate([[first_date], dates[dates > first_date], [state.date]])
