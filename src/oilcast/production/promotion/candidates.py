"""One market's candidates, with the backtests, audits and fits that promotion needs, computed lazily."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oilcast.backtesting.audit import audit_look_ahead
from oilcast.backtesting.outputs import Outputs
from oilcast.backtesting.walk_forward import WalkForward, get_year
from oilcast.context import Context
from oilcast.errors import FitError, OilcastError
from oilcast.features.builder import build_history
from oilcast.features.curve_inputs import compute_curve_weights
from oilcast.forecasting.artifact import DamagedModelError, Manifest, ModelArtifact, read_verified_files
from oilcast.forecasting.specification import NO_FEATURES, ModelSpec
from oilcast.markets.periods import SAMPLINGS, infer_frequency
from oilcast.params import Params
from oilcast.params.base import Sampling
from oilcast.production.promotion.gate import INCUMBENT, compute_coverage, list_coverage_failures
from oilcast.production.promotion.plan import (
    AliasUpdate,
    Candidate,
    ChampionCheck,
    FitStatus,
    MarketState,
    Plan,
    get_market_champion,
    list_challengers,
)
from oilcast.production.publishing import PipelineBacktest, publish_backtest
from oilcast.runtime.files import hash_values
from oilcast.tracking.packaging import ARTIFACT_PATH
from oilcast.tracking.registry import Registry
from oilcast.tracking.runs.backtests import load_run_table
from oilcast.tracking.versions import RegisteredModel, Version, build_version_tags


@dataclass(frozen=True)
class NewVersion:
    """Everything that is needed to register a fit."""

    artifact: ModelArtifact
    state: bytes
    run_id: str
    tags: dict[str, str]


class CandidateSet:
    def __init__(
        self,
        context: Context,
        registry: Registry,
        market: str,
        backtests: list[PipelineBacktest] | None = None,
    ) -> None:
        """Without the pipeline's `backtests` there are no candidates, and champions can only be refitted."""
        self.context, self.registry, self.market = context, registry, market
        self.outputs = Outputs(registry.store.workspace)
        self.has_backtests = backtests is not None
        self.backtests = {
            backtest.model_spec.id: backtest
            for backtest in backtests or ()
            if backtest.model_spec.market == market and not backtest.metadata["error"]
        }
        self.model_specs = {spec_id: backtest.model_spec for spec_id, backtest in self.backtests.items()}
        self.candidates = {
            model_spec.model: Candidate(model_spec.model, spec_id)
            for spec_id, model_spec in self.model_specs.items()
        }
        self.year = context.snapshot[market].index[-1].year
        self._walks: dict[str, WalkForward] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    @cached_property
    def samplings(self) -> list[Sampling]:
        """Finest first."""
        supported = SAMPLINGS[SAMPLINGS.index(infer_frequency(self.context.snapshot[self.market])) :]
        return [sampling for sampling in supported if sampling in self.context.params.backtest.samplings]

    @cached_property
    def has_current_curve(self) -> bool:
        """Whether the market's curve, or that of `futures`, has any weight at the last price."""
        series_params = {self.market: self.context.params.get_series(self.market)}
        history = build_history(self.market, self.context.snapshot, series_params, NO_FEATURES)
        return bool(compute_curve_weights(history, np.array([len(history) - 1]))[0] > 0)

    def list_curve_models(self, incumbent: Candidate) -> list[str]:
        """The candidates that follow a current curve, and INCUMBENT if it does."""
        names = []
        for name, candidate in (self.candidates | {INCUMBENT: incumbent}).items():
            model_spec = self.model_specs[candidate.spec_id]
            # The class of a frozen champion has been edited or deleted, so the default is assumed.
            if self.has_current_curve and (not model_spec.is_current or model_spec.depends_on_curve):
                names.append(name)
        return names

    def read_state(self) -> MarketState:
        stored_models, params = self.registry.list_models(), self.context.params
        names = {sampling: self.registry.get_name(self.market, sampling) for sampling in self.samplings}
        models = {
            sampling: stored_models.get(name, RegisteredModel(name)) for sampling, name in names.items()
        }
        for model in models.values():
            self.registry.require_ownership(model)
        checks = {
            sampling: self._check_champion(model.champion)
            for sampling, model in models.items()
            if model.champion
        }
        for backtest in self.backtests.values():
            if not backtest.model_spec.is_current:
                raise OilcastError(
                    f"The code or series of {backtest.model_spec.model} changed since the backtests. "
                    "Run `dvc repro`."
                )
        benchmark = self.candidates.get("garch") or self.candidates.get("no_change")
        statuses = [check.status for check in checks.values()]
        if not self.has_backtests and (len(checks) < len(models) or FitStatus.INVALID in statuses):
            model_spec = ModelSpec.from_params("garch", self.market, self.context.snapshot, params)
            self.model_specs[model_spec.id], benchmark = model_spec, Candidate("garch", model_spec.id)
        settings = params.model_dump(mode="json", include={"gate", "backtest"})
        # The first curve causes a gate run. Without one the key is that of earlier releases.
        evaluation_key = hash_values(
            self.year, settings | ({"curve": True} if self.has_current_curve else {})
        )
        return MarketState(
            self.market, models, checks, benchmark, list(self.candidates.values()), evaluation_key
        )

    def get_gate_tables(self, state: MarketState, incumbent: Candidate) -> dict[str, pd.DataFrame]:
        """The backtest of INCUMBENT, and those of the challengers by model name."""
        try:
            table = self._get_table(incumbent.spec_id)
        except FitError:
            if (champion := get_market_champion(state)) is None:
                raise
            table = load_run_table(self.registry.store, champion.run_id)
        challengers = {
            candidate.model: self._get_table(candidate.spec_id) for candidate in list_challengers(state)
        }
        return {INCUMBENT: table, **challengers}

    def release_tables(self, plan: Plan) -> None:
        """Free the backtests that `plan` does not need, so that memory does not grow with each market's."""
        spec_ids = {update.candidate.spec_id for update in plan.updates}
        self._tables = {key: table for key, table in self._tables.items() if key in spec_ids}

    def find_audit_failure(self, model: str) -> str | None:
        model_spec = self.model_specs[self.candidates[model].spec_id]
        try:
            probes = audit_look_ahead(model_spec, self.context.snapshot, dates=1)
            return next((str(probe) for probe in probes if probe.moved), None)
        except FitError as error:
            return str(error)

    def get_fit_key(self, spec_id: str) -> str:
        walk = self._get_walk(spec_id)
        return walk.get_fit_key(_get_last_year(walk))

    def build_version(self, update: AliasUpdate) -> NewVersion:
        """A refit inherits what it would otherwise need a backtest for."""
        spec_id, predecessor, params = update.candidate.spec_id, update.predecessor, self.context.params
        walk, backtest = self._get_walk(spec_id), self.backtests.get(spec_id)
        if predecessor and not backtest:
            calibrated, coverage, run_id = predecessor.calibrated, predecessor.coverage, predecessor.run_id
        else:
            table = self._get_table(spec_id)
            coverage = compute_coverage(table, update.sampling, params.gate)
            calibrated = not list_coverage_failures(coverage, params.gate)
            run_id = backtest.run_id if backtest else publish_backtest(self.context, walk, table, "champion")
        year = _get_last_year(walk)
        tags = build_version_tags(
            walk.model_spec,
            update.sampling,
            fit_key=walk.get_fit_key(year),
            fitted_until=dt.date(year - 1, 12, 31),
            tuned_until=self._get_tuning_cutoff(spec_id),
            calibrated=calibrated,
            coverage=coverage,
        )
        artifact = ModelArtifact.from_walk_forward(walk, update.sampling, self.context.snapshot)
        return NewVersion(artifact, walk.states[year], run_id, tags)

    def _check_champion(self, champion: Version) -> ChampionCheck:
        model, manifest = champion.model, read_manifest(self.registry, champion)
        is_intact = manifest is not None
        try:
            validate_timing(champion.model_spec, self.context.params)
            for driver in manifest["drivers"] if manifest else ():
                if self.context.snapshot.is_mistimed(driver, self.market):
                    raise OilcastError(f"its driver {driver} looks misdated, which invalidates its backtest.")
            self.model_specs.setdefault(champion.spec_id, champion.model_spec)
            if champion.fit_key == self.get_fit_key(champion.spec_id) and is_intact:
                return ChampionCheck(FitStatus.CURRENT)
            walk = self._get_walk(champion.spec_id)
            walk.get_predictor(_get_last_year(walk))
            return ChampionCheck(FitStatus.REFIT_DUE)
        except OilcastError as error:
            # After any other error, such as a removed class or setting, the stored fit cannot run either.
            if isinstance(error, FitError) and is_intact and champion.fitted_until.year == self.year - 1:
                return ChampionCheck(FitStatus.FROZEN, f"{model} keeps its fit until January: {error}")
            return ChampionCheck(FitStatus.INVALID, f"Removed champion {model}: {error}")

    def _get_walk(self, spec_id: str) -> WalkForward:
        if spec_id not in self._walks:
            model_spec = self.model_specs[spec_id].with_sources(self.context.params)
            if not model_spec.is_current:
                raise FitError(f"the code of {model_spec.import_path} changed after it was registered.")
            self._walks[spec_id] = WalkForward(
                model_spec, model_spec.build_history(self.context.snapshot), self.context.cache
            )
        return self._walks[spec_id]

    def _get_table(self, spec_id: str) -> pd.DataFrame:
        """The backtest on the present data."""
        if spec_id not in self._tables:
            walk, backtest = self._get_walk(spec_id), self.backtests.get(spec_id)
            # `oilcast update` adds data without running the pipeline, so its outputs can be out of date.
            if backtest and backtest.is_result_of(walk):
                self._tables[spec_id] = self.outputs.read_backtests(self.market, backtest.model_spec.model)
            else:
                params = self.context.params.backtest
                self._tables[spec_id] = walk.backtest(self.samplings, None, params.start, params.end)
        return self._tables[spec_id]

    def _get_tuning_cutoff(self, spec_id: str) -> dt.date | None:
        for champion in self.registry.list_champions():
            if champion.spec_id == spec_id:
                return champion.tuned_until
        if spec_id not in self.backtests:
            return None
        sweep = self.outputs.read_sweeps().get(self.model_specs[spec_id].model, {}).get(self.market)
        return dt.date(max(sweep.folds), 12, 31) if sweep and sweep.is_tuned else None


def read_manifest(registry: Registry, version: Version) -> Manifest | None:
    """None if any of the version's files is corrupt or missing."""
    try:
        return read_verified_files(registry.get_model_directory(version) / ARTIFACT_PATH)[0]
    except DamagedModelError:
        return None


def validate_timing(model_spec: ModelSpec, params: Params) -> None:
    if retimed := model_spec.list_retimed_series(params):
        raise OilcastError(
            f"the lag, stale, calendar or changes of {', '.join(retimed)} changed, "
            "which invalidates its backtest."
        )


def _get_last_year(walk: WalkForward) -> int:
    return int(get_year(walk.history.dates[-1]))
