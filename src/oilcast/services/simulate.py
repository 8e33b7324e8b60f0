"""Joint price paths."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from oilcast.context import Context
from oilcast.models.base import Model
from oilcast.production.live import list_model_notes, load_live_models
from oilcast.results import Inputs
from oilcast.risk.simulation import SimulationResult, parse_touches, simulate_markets
from oilcast.simulation.scenarios import list_required_markets, parse_scenarios


def simulate_prices(
    context: Context,
    markets: Sequence[str] = (),
    *,
    path_count: int = 1000,
    day_count: int = 21,
    contract_count: int = 0,
    scenarios: str | Sequence[str] = (),
    touches: str | Sequence[str] = (),
    seed: int | None = None,
    as_of: dt.date | None = None,
    model: str | type[Model] | None = None,
) -> SimulationResult:
    """By default, of every market that has a model."""
    names, parsed, barriers = list(dict.fromkeys(markets)), parse_scenarios(scenarios), parse_touches(touches)
    required = list_required_markets(names, parsed) if names else None
    models = load_live_models(context, required, model=model, as_of=as_of)
    result = simulate_markets(
        models,
        names or list(models),
        path_count=path_count,
        day_count=day_count,
        contract_count=contract_count,
        scenarios=parsed,
        touches=barriers,
        seed=context.params.seed if seed is None else seed,
    )
    notes = (*result.notes, *context.snapshot.notes, *list_model_notes(context, models.values(), as_of))
    return replace(result, inputs=Inputs(date=result.origin, scenarios=tuple(map(str, parsed))), notes=notes)
