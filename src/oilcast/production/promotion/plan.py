"""Promotion and rollback as pure functions from a market's state to a plan. `aliases` applies the plan."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from oilcast.errors import OilcastError
from oilcast.params.base import Sampling
from oilcast.production.promotion.gate import GateResult
from oilcast.tracking.versions import Alias, Decision, PromotionRecord, RegisteredModel, Version

FIRST_DECISION = Decision("first", "the first incumbent")


@dataclass(frozen=True)
class Candidate:
    model: str
    spec_id: str

    @classmethod
    def from_version(cls, version: Version) -> Candidate:
        return cls(version.model, version.spec_id)

    @property
    def identifiers(self) -> frozenset[str]:
        return frozenset((self.model, self.spec_id))


class FitStatus(Enum):
    CURRENT = auto()
    REFIT_DUE = auto()
    FROZEN = auto()  # it cannot be refitted, but its stored fit is this year's
    INVALID = auto()  # it cannot remain champion


@dataclass(frozen=True)
class ChampionCheck:
    status: FitStatus
    message: str = ""


@dataclass(frozen=True)
class MarketState:
    market: str
    models: Mapping[Sampling, RegisteredModel]  # the finest sampling first
    checks: Mapping[Sampling, ChampionCheck]  # for the samplings that have a champion
    benchmark: Candidate | None  # the first incumbent
    candidates: Sequence[Candidate] = ()
    evaluation_key: str = ""  # a hash of the year, the gate's parameters and whether a curve is current

    def get_valid_champion(self, sampling: Sampling) -> Version | None:
        champion = self.models[sampling].champion
        return champion if champion and self.checks[sampling].status is not FitStatus.INVALID else None


@dataclass(frozen=True)
class ForcedChoice:
    candidate: Candidate
    reason: str
    sampling: Sampling | None = None  # None for all of them


@dataclass(frozen=True)
class AliasUpdate:
    sampling: Sampling
    alias: Alias
    candidate: Candidate
    decision: Decision
    version: Version | None = None  # by default, the candidate's latest fit
    predecessor: Version | None = None  # the version that a refit replaces


@dataclass(frozen=True)
class Plan:
    market: str
    models: Mapping[Sampling, RegisteredModel]
    updates: Sequence[AliasUpdate] = ()  # in order of application
    records: Mapping[Sampling, PromotionRecord] = field(default_factory=dict)
    messages: Sequence[str] = ()

    @property
    def is_empty(self) -> bool:
        return not self.updates and all(
            record == self.models[sampling].record for sampling, record in self.records.items()
        )


def get_market_champion(state: MarketState) -> Version | None:
    """The version that the market's samplings follow: the finest valid one that was not moved by hand."""
    occupied = [sampling for sampling, model in state.models.items() if model.champion]
    unpinned = [sampling for sampling in occupied if not state.models[sampling].record.pinned]
    return next(filter(None, map(state.get_valid_champion, unpinned or occupied)), None)


def get_incumbent(state: MarketState) -> Candidate | None:
    champion = get_market_champion(state)
    return Candidate.from_version(champion) if champion else state.benchmark


def list_challengers(state: MarketState) -> list[Candidate]:
    """The candidates other than the incumbent that no rollback has excluded."""
    excluded = frozenset().union(*(model.record.excluded for model in state.models.values()))
    incumbent = get_incumbent(state)
    return [
        candidate
        for candidate in state.candidates
        if candidate != incumbent and not candidate.identifiers & excluded
    ]


def is_evaluation_due(state: MarketState) -> bool:
    """Only for a new model spec, year or gate, because repeated tests would eventually pass by chance."""
    required = {state.evaluation_key, *(candidate.spec_id for candidate in list_challengers(state))}
    return not required <= _get_evaluated(state)


def plan_promotion(state: MarketState, choice: GateResult | ForcedChoice | None = None) -> Plan:
    """Refit or replace the champions that need it, and then apply the gate's or the user's choice."""
    messages = [check.message for check in state.checks.values() if check.message]
    if (incumbent := get_incumbent(state)) is None:
        return Plan(state.market, state.models, messages=[*messages, "No benchmark could be fitted."])
    if isinstance(choice, GateResult) and choice.challenger is None:
        messages.append(f"{incumbent.model} stays champion: {choice.reason}.")
        choice = None
    evaluated = _get_evaluated(state)
    if choice:
        evaluated |= {state.evaluation_key, incumbent.spec_id}
        evaluated |= {candidate.spec_id for candidate in list_challengers(state)}
    updates, records = [], {}
    for sampling, model in state.models.items():
        champion = state.get_valid_champion(sampling)
        record = replace(model.record, evaluated=evaluated, pinned=model.record.pinned and bool(champion))
        current = Candidate.from_version(champion) if champion else None
        for update in _plan_maintenance(state, sampling, record.pinned):
            updates.append(update)
            messages.append(_describe_maintenance(update))
            current = update.candidate
        if isinstance(choice, GateResult):
            gate_updates, record = _plan_gate_result(state, sampling, current, record, choice)
            updates += gate_updates
        elif choice and choice.sampling in (None, sampling):
            excluded = record.excluded - choice.candidate.identifiers
            pinned = choice.sampling is not None and choice.candidate != incumbent
            record = replace(record, excluded=excluded, pinned=pinned)
            if choice.candidate != current:
                decision = Decision("forced", f"forced: {choice.reason}")
                updates.append(AliasUpdate(sampling, "champion", choice.candidate, decision))
        records[sampling] = record
    if isinstance(choice, GateResult):
        messages.append(f"{choice.challenger} {_describe_result(choice, incumbent)}.")
    elif choice:
        is_moved = any(update.decision.kind == "forced" for update in updates)
        outcome = "is champion, by force" if is_moved else "is already champion"
        messages.append(
            f"{choice.candidate.model} {outcome}{f' ({choice.sampling} only)' if choice.sampling else ''}."
        )
    return Plan(state.market, state.models, updates, records, list(dict.fromkeys(messages)))


def plan_rollback(
    market: str,
    models: Mapping[Sampling, RegisteredModel],
    versions: Mapping[Sampling, Sequence[Version]],
    other_spec_ids: Collection[str] = (),
) -> Plan:
    """Restore the model spec that preceded the first model's champion, in each model that has it.

    `versions` are all of each model's, oldest first. Every model must have a champion.
    `other_spec_ids` are the champions of the market's samplings that are not rolled back.
    """
    first_sampling, first_model = next(iter(models.items()))
    assert first_model.champion is not None
    rejected = Candidate.from_version(first_model.champion)
    history = _list_previous_champions(first_model, versions[first_sampling])
    if not history:
        raise OilcastError(f"{first_model.name} has had no champion before {rejected.model}.")
    restored = Candidate.from_version(history[-1])
    # Exclude the name if possible, since a new driver or a new search gives the model another model spec id.
    exclusion = rejected.spec_id if rejected.model == restored.model else rejected.model
    pinned = any(spec_id != restored.spec_id for spec_id in other_spec_ids)
    updates, records, messages = [], {}, []
    for sampling, model in models.items():
        assert model.champion is not None
        excluded = (model.record.excluded | {exclusion}) - restored.identifiers
        records[sampling] = replace(model.record, excluded=excluded, pinned=pinned)
        if model.champion.spec_id == restored.spec_id:
            continue
        history = _list_previous_champions(model, versions[sampling])
        matches = [
            version for version in [*versions[sampling], *history] if version.spec_id == restored.spec_id
        ]
        if not matches:
            continue  # the next maintenance registers one
        version = matches[-1]
        index = max(
            (index for index, previous in enumerate(history) if previous == version), default=len(history)
        )
        numbers = tuple(previous.number for previous in history[:index])
        records[sampling] = replace(records[sampling], previous_champions=numbers)
        reason = f"restored in place of {model.champion.model} (version {model.champion.number})"
        updates.append(AliasUpdate(sampling, "champion", restored, Decision("rollback", reason), version))
        messages.append(f"{model.name}: {version.model} (version {version.number}) is champion, {reason}.")
    return Plan(market, models, updates, records, messages)


def _list_previous_champions(model: RegisteredModel, versions: Sequence[Version]) -> list[Version]:
    """Oldest first, without deleted versions or trailing ones of the champion's own model spec."""
    by_number = {version.number: version for version in versions}
    history = [by_number[number] for number in model.record.previous_champions if number in by_number]
    while history and model.champion and history[-1].spec_id == model.champion.spec_id:
        history.pop()
    return history


def _get_evaluated(state: MarketState) -> frozenset[str]:
    """What earlier gate runs settled. Another evaluation key or an invalid champion voids it."""
    evaluated = next(iter(state.models.values())).record.evaluated
    is_invalidated = get_market_champion(state) is None or any(
        check.status is FitStatus.INVALID for check in state.checks.values()
    )
    return frozenset() if is_invalidated or state.evaluation_key not in evaluated else evaluated


def _plan_maintenance(state: MarketState, sampling: Sampling, pinned: bool) -> Iterator[AliasUpdate]:
    """The update, if any, that gives a sampling a current fit of the champion that it must have."""
    champion, market_champion = state.get_valid_champion(sampling), get_market_champion(state)
    if not pinned and market_champion and (update := _plan_alignment(state, sampling, champion)):
        yield update
    elif champion is None:
        if state.benchmark:
            yield AliasUpdate(sampling, "champion", state.benchmark, FIRST_DECISION)
    elif state.checks[sampling].status is FitStatus.REFIT_DUE:
        decision = Decision("refit", champion.reason, champion.figures)
        yield AliasUpdate(
            sampling, "champion", Candidate.from_version(champion), decision, predecessor=champion
        )


def _plan_alignment(
    state: MarketState, sampling: Sampling, current: Version | Candidate | None
) -> AliasUpdate | None:
    """The update that makes a sampling follow the market's champion, if it differs and can be fitted."""
    target = get_market_champion(state)
    if target is None or state.checks[target.sampling].status is FitStatus.FROZEN:
        return None
    if current and current.spec_id == target.spec_id:
        return None
    decision = Decision("promoted", f"follows the {target.sampling} champion: {target.reason}")
    return AliasUpdate(sampling, "champion", Candidate.from_version(target), decision)


def _plan_gate_result(
    state: MarketState,
    sampling: Sampling,
    current: Candidate | None,
    record: PromotionRecord,
    result: GateResult,
) -> tuple[list[AliasUpdate], PromotionRecord]:
    """A gate run ends a manual override, unless a rollback excluded the winner from this sampling."""
    incumbent = get_incumbent(state)
    assert incumbent is not None and result.statistics is not None
    challenger = next(candidate for candidate in state.candidates if candidate.model == result.challenger)
    reason, figures = _describe_result(result, incumbent), result.statistics.get_figures(sampling)
    if result.promoted:
        promotion = AliasUpdate(sampling, "champion", challenger, Decision("promoted", reason, figures))
        return [promotion], replace(record, pinned=False)
    rejection = AliasUpdate(sampling, "challenger", challenger, Decision("rejected", reason, figures))
    if not record.pinned or record.excluded & incumbent.identifiers:
        return [rejection], record
    if current == incumbent:
        return [rejection], replace(record, pinned=False)
    update = _plan_alignment(state, sampling, current)
    if get_market_champion(state) is None:
        update = AliasUpdate(sampling, "champion", incumbent, FIRST_DECISION)
    # Without an update it stays pinned, or else the other samplings would follow a model that has not won.
    return ([update, rejection], replace(record, pinned=False)) if update else ([rejection], record)


def _describe_maintenance(update: AliasUpdate) -> str:
    if update.decision.kind == "first":
        return f"{update.candidate.model} is the first incumbent."
    if update.predecessor:
        return f"{update.candidate.model} is refitted."
    return f"{update.candidate.model}, the market's champion, now also forecasts {update.sampling} prices."


def _describe_result(result: GateResult, incumbent: Candidate) -> str:
    opponent = "its earlier configuration" if result.challenger == incumbent.model else incumbent.model
    verb = "does not replace" if not result.promoted else "beat" if result.is_significant else "replaced"
    return f"{verb} {opponent}: {result.reason}"
