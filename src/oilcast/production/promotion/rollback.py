"""Rollback to a market's previous champion."""

from collections.abc import Mapping
from dataclasses import replace

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.params import Params
from oilcast.params.base import Sampling
from oilcast.production.isolation import reject_experiment
from oilcast.production.promotion.aliases import move_aliases
from oilcast.production.promotion.candidates import read_manifest, validate_timing
from oilcast.production.promotion.plan import Plan, plan_rollback
from oilcast.production.promotion.promote import refit_champions
from oilcast.tracking.registry import Registry, filter_champions
from oilcast.tracking.store import Store
from oilcast.tracking.versions import RegisteredModel, Version


def roll_back(context: Context, market: str | None = None, sampling: Sampling | None = None) -> list[str]:
    """Restore a market's previous champion, and exclude the present one from the gate until it is forced."""
    workspace = context.require_workspace()
    reject_experiment(workspace)
    registry = Registry(Store(workspace))
    with workspace.lock("registry"):
        champions = registry.list_champions(context.params.backtest.samplings)
        market = filter_champions(champions, market, sampling)[0].market
        champions, stored_models = filter_champions(champions, market, None), registry.list_models()
        models = {
            version.sampling: stored_models[version.name]
            for version in champions
            if sampling in (None, version.sampling)
        }
        for model in models.values():
            registry.require_ownership(model)
        plan = _plan_valid_rollback(registry, models, champions)
        move_aliases(plan, registry, context.today)
        restored = filter_champions(registry.list_champions(context.params.backtest.samplings), market, None)
    # A sampling that never had the restored model needs a version of it, as does an earlier year's fit.
    is_incomplete = sampling is None and len({version.spec_id for version in restored}) > 1
    if not is_incomplete and not any(_is_outdated(version, champions) for version in restored):
        return list(plan.messages)
    try:
        return [*plan.messages, *refit_champions(context, market)]
    except OilcastError as error:  # invalid data must not hide that the aliases have moved
        return [*plan.messages, f"{market}: the refit is left to the next update. {error}"]


def _plan_valid_rollback(
    registry: Registry, models: Mapping[Sampling, RegisteredModel], champions: list[Version]
) -> Plan:
    """Skip previous champions that can no longer be champion. `champions` are all of the market's."""
    other_spec_ids = {version.spec_id for version in champions if version.sampling not in models}
    versions = {sampling: registry.list_versions(model.name) for sampling, model in models.items()}
    notes: list[str] = []
    while True:
        try:
            plan = plan_rollback(champions[0].market, models, versions, other_spec_ids)
        except OilcastError as error:
            raise OilcastError(" ".join([*notes, str(error)])) from None
        targets = [update.version for update in plan.updates if update.version]
        target = targets[0]
        if not (cause := _explain_invalidity(target, champions, registry.store.workspace.params)):
            break
        notes.append(f"Skipped {target.model} (version {target.number}): {cause}")
        versions = {
            sampling: [version for version in history if version.spec_id != target.spec_id]
            for sampling, history in versions.items()
        }
    for target in targets:
        if read_manifest(registry, target) is None:
            raise OilcastError(
                f"The files of {target.name} version {target.number} are corrupt or missing. "
                f"`oilcast promote --model {target.model} --force` registers that model again."
            )
    return replace(plan, messages=[*notes, *plan.messages])


def _explain_invalidity(version: Version, champions: list[Version], params: Params) -> str | None:
    """Needs no data, so that a rollback works while data/ is invalid."""
    try:
        validate_timing(version.model_spec, params)
        if version.model_spec.is_current:
            version.model_spec.create_model()
        elif _is_outdated(version, champions):
            return "its fit is from an earlier year, and its code has changed since."
    except OilcastError as error:
        return str(error)
    return None


def _is_outdated(version: Version, champions: list[Version]) -> bool:
    return version.fitted_until < max(champion.fitted_until for champion in champions)
