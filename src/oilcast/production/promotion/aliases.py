"""Applies promotion plans to MLflow. No other module moves an alias."""

import datetime as dt
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from oilcast.errors import FitError, OilcastError
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.params.base import Sampling
from oilcast.production.promotion.candidates import CandidateSet, NewVersion, read_manifest
from oilcast.production.promotion.plan import AliasUpdate, Candidate, Plan
from oilcast.runtime.console import print_note
from oilcast.tracking import registration
from oilcast.tracking.packaging import copy_model, save_model
from oilcast.tracking.registry import Registry
from oilcast.tracking.runs.inputs import archive_inputs
from oilcast.tracking.verification import verify_models
from oilcast.tracking.versions import INPUTS_TAG, Version

type FitId = tuple[Candidate, Sampling]  # a model spec id identifies the market too


def apply_promotion_plans(
    plans: Sequence[Plan], candidate_sets: Mapping[str, CandidateSet], registry: Registry, date: dt.date
) -> list[Plan]:
    """Register and verify the new versions, and then move the aliases. Return the plans as applied.

    A candidate that fails for one sampling gets an alias in none. A rerun completes an interrupted call.
    """
    versions, failures = _register_versions(plans, candidate_sets, registry)
    applied_plans = []
    for plan in plans:
        for update in plan.updates:
            if update.candidate in failures and update.decision.kind == "forced":
                raise OilcastError(
                    f"{update.candidate.model} cannot be champion: {failures[update.candidate]}"
                )
    for plan in plans:
        failed_updates = [update for update in plan.updates if update.candidate in failures]
        messages = [
            f"But {update.candidate.model} gets no alias: {failures[update.candidate]}"
            for update in failed_updates
        ]
        updates = [
            replace(update, version=versions[update.candidate, update.sampling])
            for update in plan.updates
            if update.candidate not in failures
        ]
        # Without new records, the gate runs again.
        is_invalidated = any(update.decision.kind in ("first", "promoted") for update in failed_updates)
        applied_plan = replace(
            plan,
            updates=updates,
            records={} if is_invalidated else plan.records,
            messages=[*plan.messages, *dict.fromkeys(messages)],
        )
        move_aliases(applied_plan, registry, date)
        applied_plans.append(applied_plan)
    return applied_plans


def move_aliases(plan: Plan, registry: Registry, date: dt.date) -> None:
    """Apply a plan whose updates all have their versions.

    The finest sampling moves first, and after an interruption the next run makes the others follow it.
    """
    if plan.is_empty:
        return
    for sampling, model in plan.models.items():
        record = plan.records.get(sampling, model.record)
        champion = model.champion
        challenger = model.challenger
        for update in (update for update in plan.updates if update.sampling == sampling):
            assert update.version is not None
            version = registry.get_version(model.name, update.version.number)
            is_same_spec = champion is not None and champion.spec_id == version.spec_id
            if update.alias == "challenger" and is_same_spec:
                continue
            rollback_reason = update.predecessor.rollback_reason if update.predecessor else None
            registration.record_decision(registry, version, update.decision, date, rollback_reason)
            if update.alias == "challenger":
                registration.set_alias(registry, "challenger", challenger := version)
                continue
            outgoing = None if is_same_spec else champion
            history = model.record.previous_champions
            if outgoing and update.decision.kind != "rollback":
                history = (*record.previous_champions, outgoing.number)
                record = replace(record, previous_champions=history)
            # Written first, so that an interruption loses no history and leaves the gate due.
            interim_record = replace(record, previous_champions=history, evaluated=model.record.evaluated)
            registration.save_promotion_record(registry, model.name, interim_record)
            registration.set_alias(registry, "champion", champion := version)
            if outgoing and update.decision.kind == "promoted":
                registration.set_alias(registry, "challenger", challenger := outgoing)
        if champion and challenger and champion.spec_id == challenger.spec_id:
            registration.delete_alias(registry, "challenger", model.name)
        if champion:
            registration.save_promotion_record(registry, model.name, record)


def _register_versions(
    plans: Sequence[Plan], candidate_sets: Mapping[str, CandidateSet], registry: Registry
) -> tuple[dict[FitId, Version], dict[Candidate, str]]:
    """The version for each update, existing or new, and the cause for each candidate that has none."""
    versions: dict[FitId, Version] = {}
    new_versions: dict[FitId, NewVersion] = {}
    failures: dict[Candidate, str] = {}
    for plan in plans:
        candidate_set = candidate_sets[plan.market]
        for update in plan.updates:
            fit_id = update.candidate, update.sampling
            try:
                if version := _find_intact_version(update, candidate_set, registry):
                    versions[fit_id] = version
                elif fit_id not in new_versions:
                    new_versions[fit_id] = candidate_set.build_version(update)
            except FitError as error:
                failures[update.candidate] = str(error)
    if not new_versions:
        return versions, failures
    print_note(f"Model versions to register and verify: {len(new_versions)}")
    store = registry.store
    lineage = store.lineage | {INPUTS_TAG: archive_inputs(store)}
    # In the workspace's file system, so that the embedded store can hard-link the files.
    with tempfile.TemporaryDirectory(dir=store.workspace.cache.parent) as temporary_directory:
        directories: dict[FitId, Path] = {}
        # A candidate's samplings share one fit and its code, so that is saved and verified once.
        originals: dict[Candidate, tuple[Path, ModelArtifact]] = {}
        for index, ((candidate, sampling), new) in enumerate(new_versions.items()):
            directories[candidate, sampling] = directory = Path(temporary_directory, str(index))
            if candidate in originals:
                copy_model(originals[candidate][0], directory, new.artifact)
            else:
                save_model(new.artifact, new.state, directory, {**lineage, "run": new.run_id})
            originals[candidate] = directory, new.artifact
        errors = zip(originals, verify_models(list(originals.values())), strict=True)
        failures |= {candidate: error for candidate, error in errors if error}
        for fit_id, new in new_versions.items():
            if fit_id[0] not in failures:
                versions[fit_id] = registration.register_version(
                    registry, new.artifact, directories[fit_id], new.run_id, new.tags | lineage
                )
    return versions, failures


def _find_intact_version(
    update: AliasUpdate, candidate_set: CandidateSet, registry: Registry
) -> Version | None:
    name = registry.get_name(candidate_set.market, update.sampling)
    version = registry.find_version(name, candidate_set.get_fit_key(update.candidate.spec_id))
    return version if version and read_manifest(registry, version) else None
