"""A book's VaR, and its backtest."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.production.live import LiveModel, list_model_notes
from oilcast.risk.book.position import Book
from oilcast.risk.valuation import split_book
from oilcast.risk.var.backtest.walk_forward import DatedBook, backtest_book
from oilcast.risk.var.portfolio import compute_risk
from oilcast.risk.var.results import BookBacktest, RiskResult
from oilcast.services.book.request import BookRequest
from oilcast.simulation.scenarios import parse_scenarios


def measure_risk(
    request: BookRequest, horizons: Sequence[int] = (1, 10), confidence: float = 0.99
) -> RiskResult:
    context, state, scenarios = request.context, request.state, parse_scenarios(request.scenarios)
    models = _load_models(request, request.legs.select_open(state.date).markets)
    models |= request.load_models(scenario.market for scenario in scenarios)
    result = compute_risk(
        models,
        request.legs,
        state,
        horizons=horizons,
        confidence=confidence,
        scenarios=scenarios,
        seed=context.params.seed,
    )
    notes = (*request.list_notes(), *result.notes, *list_model_notes(context, models.values(), request.as_of))
    return replace(result, inputs=request.describe_inputs(result.origin), notes=tuple(dict.fromkeys(notes)))


def backtest_risk(
    request: BookRequest,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    confidence: float = 0.99,
    benchmarks: bool = True,
    held: Mapping[dt.date, Book] | None = None,
) -> BookBacktest:
    """`held` has the book of each date on which it was recorded. Without it, today's is rolled back."""
    if request.scenarios or request.shifts:
        raise OilcastError("A backtest replays the prices of the past, so it takes no scenario and no shift.")
    context = request.context
    books = [DatedBook(request.legs, request.state)] if held is None else _split_held_books(request, held)
    models = _load_models(request, {m for legs, state in books for m in legs.select_open(state.date).markets})
    result = backtest_book(
        context,
        models,
        books,
        is_rolled=held is None,
        horizon=horizon,
        start=start,
        end=end,
        confidence=confidence,
        with_benchmarks=benchmarks,
        seed=context.params.seed,
    )
    notes = [*(note for book in books for note in book.legs.notes), *result.notes, *context.snapshot.notes]
    versions = [model.version for model in models.values() if model.version]
    for version in versions:
        if version.tuned_until and version.tuned_until > result.table["origin"].iloc[0].date():
            raise OilcastError(
                f"The settings of {version.model} for {version.market} were tuned on data up to "
                f"{version.tuned_until}, so start={start} would look ahead. Use a later start."
            )
    if versions:
        text = "Each fit saw only earlier data, but the champions were chosen on later data too."
        notes.append(Note("selection_bias", "", "info", text))
    if request.state.quotes.quotes:
        text = "The backtest marks positions to the curves and to OVX, without the quotes."
        notes.append(Note("unused_quotes", "", "info", text))
    inputs = request.describe_inputs(result.table["target"].iloc[-1].date())
    return replace(result, inputs=inputs, notes=tuple(dict.fromkeys(notes)))


def _load_models(request: BookRequest, markets: Iterable[str]) -> dict[str, LiveModel]:
    """A market with a curve and no spot price has no model."""
    return request.load_models(market for market in markets if market in request.state.data.snapshot)


def _split_held_books(request: BookRequest, held: Mapping[dt.date, Book]) -> list[DatedBook]:
    """One for each date on which the positions change: by a new book, or by a trade date within one."""
    book_dates = sorted(date for date in held if np.datetime64(date) <= request.state.date)
    if not book_dates:
        raise OilcastError(
            f"No book was recorded by {request.state.date}. `oilcast update` records it each day."
        )
    trade_dates = {position.trade_date for book in held.values() for position in book.positions}
    books, previous, book = [], None, held[book_dates[0]]
    for date in sorted({*book_dates, *(date for date in trade_dates if date and date > book_dates[0])}):
        book, state = held.get(date, book), request.state.with_date(date)
        positions = [position for position in book.positions if (position.trade_date or date) <= date]
        if positions != previous and state.date <= request.state.date:
            books.append(DatedBook(split_book(replace(book, positions=tuple(positions)), state), state))
        previous = positions
    return books
