"""Promotion and refits: read the state, evaluate it, make a plan and apply it."""

from collections.abc import Mapping, Sequence

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.params.base import Sampling
from oilcast.production.isolation import explain_isolation, record_production_run, reject_experiment
from oilcast.production.monitoring.outcomes import load_live_records
from oilcast.production.promotion.aliases import apply_promotion_plans
from oilcast.production.promotion.candidates import CandidateSet
from oilcast.production.promotion.gate import INCUMBENT, GateResult, select_challenger, select_lowest_crps
from oilcast.production.promotion.plan import (
    ForcedChoice,
    MarketState,
    Plan,
    get_incumbent,
    is_evaluation_due,
    plan_promotion,
)
from oilcast.production.publishing import publish_runs
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store


def promote(
    context: Context,
    market: str | None = None,
    sampling: Sampling | None = None,
    *,
    model: str | None = None,
    force: str | None = None,
) -> list[str]:
    """Publish the pipeline's runs, refit the champions and run the gate where it is due.

    `force` is the reason for making `model`, by default the one with the lowest CRPS, champion without the
    gate; `sampling` restricts that to one registered model. Returns a line for each market.
    """
    if model and not force:
        raise OilcastError(f"model={model} overrides the gate, so it needs --force and --reason.")
    workspace = context.require_workspace()
    registry = Registry(Store(workspace))
    with workspace.lock("registry"):
        backtests = publish_runs(context, registry.store)
        markets = sorted({backtest.model_spec.market for backtest in backtests} & set(context.snapshot))
        if market and market not in markets:
            raise OilcastError(f"market={market} has no backtest. {suggest_name(market, markets)}")
        if force:
            reject_experiment(workspace)
        elif isolation_reason := explain_isolation(context):
            return [f"This run changes no champion, because {isolation_reason}."]
        candidate_sets = {
            name: candidate_set
            for name in ([market] if market else markets)
            if (candidate_set := CandidateSet(context, registry, name, backtests)).samplings
            if sampling in (None, *candidate_set.samplings)
        }
        if not candidate_sets:
            raise OilcastError(
                f"No market has a backtest for sampling={sampling}. See backtest.samplings in params.yaml."
            )
        plans = []
        for candidate_set in candidate_sets.values():
            state = candidate_set.read_state()
            if force:
                choice = _resolve_forced_choice(state, candidate_set, model, force, sampling)
                plans.append(plan_promotion(state, choice))
            else:
                plans.append(_plan_gated_promotion(state, candidate_set))
            candidate_set.release_tables(plans[-1])
        return _apply_plans(context, registry, plans, candidate_sets)


def refit_champions(context: Context, market: str | None = None) -> list[str]:
    """Refit the champions that are due, without the gate or the pipeline outputs. Returns what changed."""
    workspace = context.require_workspace()
    registry = Registry(Store(workspace))
    with workspace.lock("registry"):
        if explain_isolation(context):
            return []
        markets = dict.fromkeys(version.market for version in registry.list_active_champions())
        candidate_sets = {
            name: CandidateSet(context, registry, name)
            for name in markets
            if market in (None, name) and name in context.snapshot
        }
        plans = []
        for candidate_set in candidate_sets.values():
            if candidate_set.samplings:
                state = candidate_set.read_state()
                plans.append(_plan_older_data(state, candidate_set.year) or plan_promotion(state))
        return _apply_plans(context, registry, plans, candidate_sets)


def _plan_older_data(state: MarketState, year: int) -> Plan | None:
    """An empty plan if the market's data ends before a champion's training data does."""
    for champion in filter(None, (model.champion for model in state.models.values())):
        if year <= champion.fitted_until.year:
            message = (
                f"{champion.model} stays champion: the data ends before its cut-off, {champion.fitted_until}."
            )
            return Plan(state.market, state.models, messages=[message])
    return None


def _plan_gated_promotion(state: MarketState, candidate_set: CandidateSet) -> Plan:
    if plan := _plan_older_data(state, candidate_set.year):
        return plan
    if (incumbent := get_incumbent(state)) is None:
        return plan_promotion(state)
    if not is_evaluation_due(state):
        reason = "the gate runs again for a new model spec or a new year"
        return plan_promotion(state, GateResult(None, False, reason))
    records = load_live_records(candidate_set.context, state.models[candidate_set.samplings[0]])
    tables = candidate_set.get_gate_tables(state, incumbent)
    result = select_challenger(
        tables.pop(INCUMBENT),
        tables,
        candidate_set.samplings[0],
        candidate_set.context.params.gate,
        candidate_set.find_audit_failure,
        candidate_set.list_curve_models(incumbent),
        {record.model: record for spec_id, record in records.items() if spec_id in candidate_set.backtests},
    )
    return plan_promotion(state, result)


def _resolve_forced_choice(
    state: MarketState, candidate_set: CandidateSet, model: str | None, reason: str, sampling: Sampling | None
) -> ForcedChoice:
    if model:
        if model not in (candidates := candidate_set.candidates):
            raise OilcastError(
                f"model={model} has no backtest for {state.market}. {suggest_name(model, candidates)}"
            )
        return ForcedChoice(candidates[model], reason, sampling)
    if (incumbent := get_incumbent(state)) is None:
        raise OilcastError(f"No benchmark could be fitted for {state.market}. Name a model with --model.")
    tables = candidate_set.get_gate_tables(state, incumbent)
    best_model = select_lowest_crps(tables, sampling or candidate_set.samplings[0])
    return ForcedChoice(candidate_set.candidates.get(best_model, incumbent), reason, sampling)


def _apply_plans(
    context: Context, registry: Registry, plans: Sequence[Plan], candidate_sets: Mapping[str, CandidateSet]
) -> list[str]:
    plans = apply_promotion_plans(plans, candidate_sets, registry, context.today)
    record_production_run(context)
    return [f"{plan.market}: {' '.join(plan.messages)}" for plan in plans if plan.messages]
