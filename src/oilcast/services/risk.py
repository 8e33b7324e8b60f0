"""A book's VaR, and its backtest."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace

from oilcast.errors import OilcastError
from oilcast.features.builder import list_markets
from oilcast.notes import Note
from oilcast.production.live import LiveModel, list_model_notes
from oilcast.risk.book.position import Book
from oilcast.risk.var.backtest import backtest_book
from oilcast.risk.var.portfolio import compute_risk
from oilcast.risk.var.results import BookBacktest, RiskResult
from oilcast.services.book import BookRequest
from oilcast.simulation.scenarios import parse_scenarios


def measure_risk(
    request: BookRequest, horizons: Sequence[int] = (1, 10), confidence: float = 0.99
) -> RiskResult:
    context, scenarios = request.context, parse_scenarios(request.scenarios)
    models = _load_models(request, request.book, [scenario.market for scenario in scenarios])
    result = compute_risk(
        models,
        request.book,
        horizons=horizons,
        confidence=confidence,
        scenarios=scenarios,
        seed=context.params.seed,
    )
    model_notes = list_model_notes(context, models.values(), request.as_of)
    notes = (*request.book.notes, *result.notes, *context.snapshot.notes, *model_notes)
    return replace(result, inputs=request.describe_inputs(result.origin), notes=notes)


def backtest_risk(
    request: BookRequest,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    confidence: float = 0.99,
    benchmarks: bool = True,
) -> BookBacktest:
    if request.scenarios or request.shifts:
        raise OilcastError("A backtest replays the prices of the past, so it takes no scenario and no shift.")
    context, models = request.context, _load_models(request, request.book)
    result = backtest_book(
        context,
        models,
        request.book,
        horizon=horizon,
        start=start,
        end=end,
        confidence=confidence,
        with_benchmarks=benchmarks,
        seed=context.params.seed,
    )
    notes = [*request.book.notes, *result.notes]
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
    inputs = request.describe_inputs(result.table["target"].iloc[-1].date())
    return replace(result, inputs=inputs, notes=(*notes, *context.snapshot.notes))


def _load_models(request: BookRequest, book: Book, other_markets: Iterable[str] = ()) -> dict[str, LiveModel]:
    if markets := list_markets(request.context.snapshot, request.context.params):
        book.validate_markets(markets)
    return request.load_models([*book.markets, *other_markets])
