"""Paths, portfolio risk and budgets."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oilcast.context import Context, DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.production.live import LiveModel
    from oilcast.risk.backtest import BookBacktest
    from oilcast.risk.book import Book
    from oilcast.risk.budget import BudgetResult
    from oilcast.risk.portfolio import RiskResult
    from oilcast.risk.positions import PositionsSource
    from oilcast.risk.simulation import SimulationResult

__all__ = ["backtest_risk", "budget", "risk", "simulate"]


def simulate(
    markets: str | Sequence[str] | None = None,
    *,
    paths: int = 1000,
    days: int = 21,
    contracts: int = 0,
    scenarios: str | Sequence[str] = (),
    touches: str | Sequence[str] = (),
    seed: int | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> SimulationResult:
    """Joint paths of `markets`, by default all, and of the nearest `contracts` on each one's curve.

    `.table` has rows of path, date, market and price. `.touches` has the probability that a close reaches
    each of `touches`, which are written as scenarios are: "wti=80", "wti=-20%" or "wti=80@2026-06-30".
    """
    from oilcast.forecasting.scenarios import list_required_markets, parse_scenarios
    from oilcast.production.live import load_live_models
    from oilcast.risk.simulation import parse_touches, simulate_markets

    context, parsed, barriers = create_context(data), parse_scenarios(scenarios), parse_touches(touches)
    names = [markets] if isinstance(markets, str) else list(dict.fromkeys(markets or ()))
    models = load_live_models(context, list_required_markets(names, parsed) if names else None, model=model)
    result = simulate_markets(
        models,
        names or list(models),
        path_count=paths,
        day_count=days,
        contract_count=contracts,
        scenarios=parsed,
        touches=barriers,
        seed=context.params.seed if seed is None else seed,
    )
    return replace(result, notes=(*result.notes, *_list_caveats(context, models.values())))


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
    from oilcast.forecasting.scenarios import parse_scenarios
    from oilcast.risk.portfolio import compute_risk
    from oilcast.risk.positions import read_positions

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
    from oilcast.risk.backtest import backtest_book
    from oilcast.risk.positions import read_positions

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


def budget(
    positions: PositionsSource,
    confidence: float = 0.95,
    *,
    scenarios: str | Sequence[str] = (),
    hedges: str | Sequence[str] = (),
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> BudgetResult:
    """Cash flows by month, quarter and year, with and without the hedges (`.table`).

    `.hedges` has the hedge ratios that minimise cash flow at risk, for the book's markets and for `hedges`.
    """
    from oilcast.forecasting.scenarios import list_required_markets, parse_scenarios
    from oilcast.risk.budget import compute_budget
    from oilcast.risk.positions import read_positions

    context, book, parsed = create_context(data), read_positions(positions), parse_scenarios(scenarios)
    hedge_markets = [hedges] if isinstance(hedges, str) else hedges
    models = _load_book_models(context, book, list_required_markets(hedge_markets, parsed), model)
    result = compute_budget(
        models,
        book,
        confidence=confidence,
        scenarios=parsed,
        hedge_markets=hedge_markets,
        seed=context.params.seed,
    )
    return replace(result, notes=(*result.notes, *_list_caveats(context, models.values())))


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
