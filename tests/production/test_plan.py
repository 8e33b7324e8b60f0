"""The promotion rules, on states that need no store."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.errors import OilcastError
from oilcast.production.promotion.gate import GateResult, GateStatistics
from oilcast.production.promotion.plan import (
    Candidate,
    ChampionCheck,
    FitStatus,
    ForcedChoice,
    MarketState,
    is_evaluation_due,
    list_challengers,
    plan_promotion,
    plan_rollback,
)
from oilcast.tracking.versions import PromotionRecord, RegisteredModel, Version

SAMPLINGS = ("daily", "weekly", "monthly")
CANDIDATES = {name: Candidate(name, f"{name}-id") for name in ("garch", "ridge", "ensemble")}
EVALUATED = frozenset({"key", *(candidate.spec_id for candidate in CANDIDATES.values())})


def build_version(model, sampling="daily", number=1):
    tags = {"market": "wti", "sampling": sampling, "model": model, "recipe": f"{model}-id", "reason": "why"}
    return Version(f"oilcast-wti-{sampling}", number, "", "", tags)


def build_state(*champions, statuses=(FitStatus.CURRENT,) * 3, pinned=(), excluded=()):
    models, checks = {}, {}
    for sampling, model, status in zip(SAMPLINGS, champions, statuses, strict=True):
        record = PromotionRecord(
            (), frozenset(excluded if sampling in pinned else ()), EVALUATED, sampling in pinned
        )
        champion = model and build_version(model, sampling)
        models[sampling] = RegisteredModel(f"oilcast-wti-{sampling}", champion, None, record)
        checks |= {sampling: ChampionCheck(status)} if model else {}
    return MarketState("wti", models, checks, CANDIDATES["garch"], list(CANDIDATES.values()), "key")


def build_result(challenger, promoted):
    return GateResult(challenger, promoted, "evidence", GateStatistics(100, 2, 0.01, 0.02, {}, {}))


def list_final_champions(plan):
    champions = {sampling: model.champion and model.champion.model for sampling, model in plan.models.items()}
    champions |= {
        update.sampling: update.candidate.model for update in plan.updates if update.alias == "champion"
    }
    return list(champions.values())


def test_unchanged_state_gives_an_empty_plan():
    state = build_state("ridge", "ridge", "ridge")
    assert not is_evaluation_due(state)
    assert plan_promotion(state).is_empty


def test_gate_is_due_for_a_new_model_spec_a_new_key_or_an_invalid_champion():
    state = build_state("ridge", "ridge", "ridge")
    assert is_evaluation_due(replace(state, candidates=[Candidate("ridge", "other-id")]))
    assert is_evaluation_due(replace(state, evaluation_key="next year"))
    assert is_evaluation_due(build_state("ridge", "ridge", "ridge", statuses=[FitStatus.INVALID] * 3))


def test_first_gate_run_registers_the_benchmark_before_the_winner():
    plan = plan_promotion(build_state(None, None, None), build_result("ensemble", promoted=True))
    updates = [(update.candidate.model, update.decision.kind) for update in plan.updates]
    assert updates == [("garch", "first"), ("ensemble", "promoted")] * 3


def test_samplings_with_different_champions_follow_the_finest():
    assert list_final_champions(plan_promotion(build_state("ensemble", "garch", None))) == ["ensemble"] * 3


def test_manual_override_is_refitted_and_lasts_until_the_next_gate_run():
    state = build_state("ridge", "ensemble", "ensemble", statuses=[FitStatus.REFIT_DUE] * 3, pinned=["daily"])
    plan = plan_promotion(state)
    assert list_final_champions(plan) == ["ridge", "ensemble", "ensemble"]
    assert {update.decision.kind for update in plan.updates} == {"refit"}
    plan = plan_promotion(state, build_result("garch", promoted=False))
    assert list_final_champions(plan) == ["ensemble"] * 3
    assert not plan.records["daily"].pinned


def test_gate_does_not_reassign_a_model_that_was_rolled_back_in_one_sampling():
    state = build_state("garch", "ensemble", "ensemble", pinned=["daily"], excluded=["ensemble"])
    plan = plan_promotion(state, build_result("ridge", promoted=False))
    assert list_final_champions(plan) == ["garch", "ensemble", "ensemble"]


@pytest.mark.parametrize(
    ("status", "expected_champions", "expected_pinned"),
    [
        (FitStatus.INVALID, ["garch"] * 3, False),
        (FitStatus.FROZEN, ["ridge", "ensemble", "ensemble"], True),
    ],
)
def test_rejected_override_does_not_become_the_markets_champion(status, expected_champions, expected_pinned):
    statuses = [FitStatus.CURRENT, status, status]
    state = build_state("ridge", "ensemble", "ensemble", statuses=statuses, pinned=["daily"])
    plan = plan_promotion(state, build_result("ridge", promoted=False))
    assert list_final_champions(plan) == expected_champions
    assert plan.records["daily"].pinned == expected_pinned


def test_force_moves_all_samplings_or_the_named_one_and_lifts_an_exclusion():
    state = build_state("garch", "garch", "garch", pinned=SAMPLINGS, excluded=["ridge"])
    assert list_challengers(state) == [CANDIDATES["ensemble"]]
    plan = plan_promotion(state, ForcedChoice(CANDIDATES["ridge"], "why"))
    assert list_final_champions(plan) == ["ridge"] * 3
    assert not any(record.excluded or record.pinned for record in plan.records.values())
    plan = plan_promotion(
        build_state("garch", "garch", "garch"), ForcedChoice(CANDIDATES["ridge"], "why", "weekly")
    )
    assert list_final_champions(plan) == ["garch", "ridge", "garch"]
    assert [record.pinned for record in plan.records.values()] == [False, True, False]


@given(
    st.tuples(*[st.sampled_from([None, *CANDIDATES])] * 3),
    st.tuples(*[st.sampled_from([FitStatus.CURRENT, FitStatus.REFIT_DUE, FitStatus.INVALID])] * 3),
    st.sets(st.sampled_from(SAMPLINGS)),
    st.booleans(),
)
def test_every_gate_run_ends_with_one_champion_for_the_market(champions, statuses, pinned, promoted):
    state = build_state(*champions, statuses=statuses, pinned=pinned)
    plan = plan_promotion(state, build_result(list_challengers(state)[0].model, promoted))
    assert len(set(list_final_champions(plan))) == 1
    assert None not in list_final_champions(plan)


def test_rollback_restores_the_same_model_spec_in_every_sampling():
    histories = {"daily": ["garch", "ridge", "ensemble"], "weekly": ["ridge", "garch", "ensemble"]}
    versions = {
        sampling: [build_version(model, sampling, number) for number, model in enumerate(history, 1)]
        for sampling, history in histories.items()
    }
    models = {
        sampling: RegisteredModel(sampling, history[-1], record=PromotionRecord((1, 2)))
        for sampling, history in versions.items()
    }
    plan = plan_rollback("wti", models, versions)
    assert [(update.version.model, update.version.number) for update in plan.updates] == [
        ("ridge", 2),
        ("ridge", 1),
    ]
    assert [record.previous_champions for record in plan.records.values()] == [(1,), ()]
    assert all(record.excluded == {"ensemble"} for record in plan.records.values())
    with pytest.raises(OilcastError, match="no champion before ensemble"):
        plan_rollback("wti", models, {"daily": versions["daily"][-1:]})
