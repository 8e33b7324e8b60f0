"""Paths and budgets."""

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
    from oilcast.risk.budget import BudgetResult
    from oilcast.risk.simulation import SimulationResult

__all__ = ["budget", "simulate"]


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
    from oilcast.production.live import load_live_models
    from oilcast.risk.simulation import parse_touches, simulate_markets
    from oilcast.simulation.scenarios import list_required_markets, parse_scenarios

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
    from oilcast.risk.book.reader import read_positions
    from oilcast.risk.budget import compute_budget
    from oilcast.simulation.scenarios import list_required_markets, parse_scenarios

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
