"""Portfolio risk and its backtest."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oilcast.context import Context, DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.production.live import LiveModel
    from oilcast.risk.book.position import Book
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.risk.var.backtest import BookBacktest
    from oilcast.risk.var.portfolio import RiskResult

__all__ = ["backtest_risk", "risk"]


def risk(
    positions: PositionsSource,
    horizons: int | Sequence[int] = (1, 10),
    confidence: float = 0.99,
    *,
    scenarios: str | Sequence[str] = (),
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> RiskResult:
    """A book's VaR, expected shortfall, component VaR and stressed VaR (`.table`), and its `.crises`.

    `positions` is a CSV or xlsx file, a DataFrame or a list of records. `horizons` are in trading days.
    """
    from oilcast.risk.book.reader import read_positions
    from oilcast.risk.var.portfolio import compute_risk
    from oilcast.simulation.scenarios import parse_scenarios

    context, book, parsed = create_context(data), read_positions(positions), parse_scenarios(scenarios)
    models = _load_book_models(context, book, [scenario.market for scenario in parsed], model)
    result = compute_risk(
        models,
        book,
        horizons=horizons if isinstance(horizons, Sequence) else [horizons],
        confidence=confidence,
        scenarios=parsed,
        seed=context.params.seed,
    )
    return replace(result, notes=(*result.notes, *_list_caveats(context, models.values())))


def backtest_risk(
    positions: PositionsSource,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    confidence: float = 0.99,
    benchmarks: bool = True,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> BookBacktest:
    """The book's P&L as a forecast table (`.table`), with `.scores`, `.tests` and the dated `.var`.

    `benchmarks` adds historical simulation, RiskMetrics and filtered historical simulation.
    """
    from oilcast.errors import OilcastError
    from oilcast.risk.book.reader import read_positions
    from oilcast.risk.var.backtest import backtest_book

    context, book = create_context(data), read_positions(positions)
    models = _load_book_models(context, book, (), model)
    result = backtest_book(
        context,
        models,
        book,
        horizon=horizon,
        start=start,
        end=end,
        confidence=confidence,
        with_benchmarks=benchmarks,
        seed=context.params.seed,
    )
    versions = [live_model.version for live_model in models.values() if live_model.version]
    for version in versions:
        if version.tuned_until and version.tuned_until > result.table["origin"].iloc[0].date():
            raise OilcastError(
                f"The settings of {version.model} for {version.market} were tuned on data up to "
                f"{version.tuned_until}, so start={start} would look ahead. Use a later start."
            )
    caveats = (
        ["Each fit saw only earlier data, but the champions were chosen on later data too."]
        if versions
        else []
    )
    return replace(result, notes=(*result.notes, *caveats, *context.snapshot.notes))


def _load_book_models(
    context: Context, book: Book, other_markets: Sequence[str], model: str | type[Model] | None
) -> dict[str, LiveModel]:
    from oilcast.features.builder import list_markets
    from oilcast.production.live import load_live_models

    if markets := list_markets(context.snapshot, context.params):
        book.validate_markets(markets)
    return load_live_models(context, dict.fromkeys([*book.markets, *other_markets]), model=model)


def _list_caveats(context: Context, models: Iterable[LiveModel]) -> list[str]:
    """What `oilcast forecast` says about the age of the data and of the fits."""
    from oilcast.reporting.forecast_text import describe_origin, list_warnings

    caveats = []
    for model in models:
        rows = model.forecast(model.history.frequency, [1])
        caveats += [describe_origin(rows, context.today), *(f"  {line}" for line in list_warnings(rows))]
    return [*context.snapshot.notes, *caveats]
