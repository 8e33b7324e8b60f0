"""The promotion gate: a candidate replaces the incumbent if it has a gain over it and no loss."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import DEFAULT_YEARS
from oilcast.evaluation.leaderboard import (
    COMPARISON_KEY,
    MIN_OUTCOMES,
    AlignedForecasts,
    iter_aligned_forecasts,
)
from oilcast.evaluation.metrics import crps, is_covered
from oilcast.evaluation.significance import (
    adjust_pvalues,
    count_overlap,
    run_diebold_mariano_test,
    select_nonoverlapping_rows,
)
from oilcast.markets.periods import DAY
from oilcast.params.base import Sampling
from oilcast.params.forecasting import GateParams

if TYPE_CHECKING:
    from oilcast.production.monitoring.outcomes import LiveRecord

INCUMBENT = ""  # not its model name, since a candidate can be the same model with other settings
ONE_STEP_SHARE = 0.8  # of the significance level; the other horizons share the rest
MEAN_LOSS_SHARE = 1 / 3  # of gate.max_loss, for the mean over the horizons
PERIOD_NAMES = {"daily": "day", "weekly": "week", "monthly": "month"}


class Horizon(NamedTuple):
    sampling: Sampling
    steps: int

    def __str__(self) -> str:
        return f"{self.steps} {PERIOD_NAMES[self.sampling]}{'' if self.steps == 1 else 's'} ahead"


class HorizonScore(NamedTuple):
    crps_ratio: float
    p_better: float
    p_worse: float


@dataclass(frozen=True)
class GateStatistics:
    """A candidate's statistics against the incumbent."""

    outcome_count: int
    candidate_count: int
    p_better: float  # that it is better at some horizon, corrected for their number
    p_better_holm: float  # corrected for the number of candidates too
    scores: Mapping[Horizon, HorizonScore]
    coverage: Mapping[float, float]
    audit: str | None = None

    def get_figures(self, sampling: Sampling) -> dict[str, object]:
        """The content of the `figures` tag on that sampling's version."""
        scores = {
            horizon.steps: score for horizon, score in self.scores.items() if horizon.sampling == sampling
        }
        return {
            "outcomes": self.outcome_count,
            "candidates": self.candidate_count,
            "p_better": self.p_better,
            "p_better_holm": self.p_better_holm,
            "crps_ratio": {steps: score.crps_ratio for steps, score in scores.items()},
            "p_worse": {steps: score.p_worse for steps, score in scores.items()},
            "coverage": dict(self.coverage),
            "mean_crps_ratio": _average_ratios(self.scores),
        } | ({"audit": self.audit} if self.audit else {})


@dataclass(frozen=True)
class GateResult:
    challenger: str | None  # None if the gate could not be run
    promoted: bool
    reason: str
    statistics: GateStatistics | None = None
    is_significant: bool = True  # False if the curve is the challenger's only gain


@dataclass(frozen=True)
class _Backtests:
    """The CRPS of each model's forecasts of the same outcomes."""

    aligned: Mapping[Horizon, AlignedForecasts]
    one_step: Horizon
    gate: GateParams
    curve_models: Collection[str]

    @cached_property
    def max_loss(self) -> float:
        """Larger for a short backtest, in proportion to the sampling error of a ratio."""
        targets = [rows.targets for rows in self.aligned.values() if INCUMBENT in rows.tables]
        year_count = np.ptp(np.concatenate(targets)) / DAY / 365
        return self.gate.max_loss * max(1, DEFAULT_YEARS / year_count) ** 0.5

    @cached_property
    def shares(self) -> dict[Horizon, float]:
        """Each horizon's weight in a Bonferroni correction. One with too few outcomes is not tested."""
        others = [
            horizon
            for horizon, rows in self.aligned.items()
            if horizon != self.one_step and INCUMBENT in rows.tables
            if len(select_nonoverlapping_rows(rows.shared)) >= MIN_OUTCOMES
        ]
        shares = {horizon: (1 - ONE_STEP_SHARE) / len(others) for horizon in others}
        return shares | {self.one_step: 1 - sum(shares.values())}

    def compare(self, name: str, other: str) -> dict[Horizon, HorizonScore]:
        scores = {}
        for horizon, rows in self.aligned.items():
            if not (name in rows.tables and other in rows.tables):
                continue
            losses = [rows.tables[model]["crps"].to_numpy() for model in (name, other)]
            overlap = count_overlap(rows.shared)
            pvalues = (
                run_diebold_mariano_test(*losses, overlap, side).pvalue for side in ("less", "greater")
            )
            ratio = float(losses[0].mean() / losses[1].mean())
            scores[horizon] = HorizonScore(ratio, *(1.0 if np.isnan(p) else p for p in pvalues))
        return scores

    def find_gain(self, scores: Mapping[Horizon, HorizonScore]) -> tuple[float, Horizon]:
        """The lowest corrected p-value, and its horizon."""
        tested = scores.keys() & self.shares
        pvalue, horizon = min(
            (scores[horizon].p_better / self.shares[horizon], horizon) for horizon in tested
        )
        return (pvalue, horizon) if pvalue < 1 else (1.0, self.one_step)

    def list_losses(self, name: str, other: str) -> list[str]:
        """The test is that of `find_gain` reversed, so no two models can replace each other in turn."""
        scores, max_loss = self.compare(name, other), self.max_loss
        worse = [
            horizon
            for horizon, score in scores.items()
            if score.p_worse < self.gate.significance * self.shares.get(horizon, 0)
            or score.crps_ratio > 1 + max_loss
        ]
        losses = []
        if worse:
            changes = (f"{_format_ratio(scores[horizon].crps_ratio)} {horizon}" for horizon in worse)
            losses.append(f"its error (CRPS) is {', '.join(changes)}")
        elif (mean_ratio := _average_ratios(scores)) > 1 + MEAN_LOSS_SHARE * max_loss:
            losses.append(f"its error (CRPS) is {_format_ratio(mean_ratio)} on average over the horizons")
        if other in self.curve_models and name not in self.curve_models:
            losses.append("it ignores the futures curve")
        return losses


def compute_coverage(table: pd.DataFrame, sampling: Sampling, gate: GateParams) -> dict[float, float]:
    """The fraction of one-step outcomes inside each central range."""
    rows = table[(table["sampling"] == sampling) & (table["horizon"] == 1) & table["actual"].notna()]
    return {
        width: float(np.mean(is_covered(rows, width))) if len(rows) else np.nan for width in gate.coverage
    }


def list_coverage_failures(coverage: Mapping[float, float], gate: GateParams) -> list[str]:
    return [
        f"its {width:.0%} range held {coverage[width]:.1%} of outcomes, outside the tolerance of "
        f"{100 * tolerance:g} points"
        for width, tolerance in gate.coverage.items()
        if width in coverage and not abs(coverage[width] - width) <= tolerance + 1e-12
    ]


def select_challenger(
    incumbent: pd.DataFrame,
    candidates: Mapping[str, pd.DataFrame],
    sampling: Sampling,
    gate: GateParams,
    find_audit_failure: Callable[[str], str | None],
    curve_models: Collection[str] = (),
    live_records: Mapping[str, LiveRecord] | None = None,
) -> GateResult:
    """Decide for one market, from forecast tables that hold all its samplings. `sampling` is the finest.

    `curve_models` follow a current futures curve, and include INCUMBENT if it does. That counts as a gain,
    and ignoring the curve as a loss, since a backtest has few outcomes a year ahead, or may precede it.
    """
    if not candidates:
        return GateResult(None, False, "there is no other candidate")
    aligned, one_step = _align_tables({INCUMBENT: incumbent, **candidates}), Horizon(sampling, 1)
    one_step_tables = aligned[one_step].tables if one_step in aligned else {}
    if (outcome_count := len(one_step_tables.get(INCUMBENT, ()))) < MIN_OUTCOMES:
        reason = f"the gate needs {MIN_OUTCOMES} common {sampling} outcomes, and there are {outcome_count}"
        return GateResult(None, False, reason)
    backtests = _Backtests(aligned, one_step, gate, curve_models)
    scores = {name: backtests.compare(name, INCUMBENT) for name in candidates}
    gains = {name: backtests.find_gain(scores[name]) for name in candidates}
    adjusted_pvalues = adjust_pvalues([pvalue for pvalue, _ in gains.values()]).tolist()
    results = {}
    for (name, (pvalue, horizon)), adjusted in zip(gains.items(), adjusted_pvalues, strict=True):
        row_indices = one_step_tables[name]["row_index"].to_numpy()
        coverage = compute_coverage(candidates[name].take(row_indices), sampling, gate)
        statistics = GateStatistics(outcome_count, len(candidates), pvalue, adjusted, scores[name], coverage)
        results[name] = _evaluate_candidate(
            name, statistics, horizon, backtests, (live_records or {}).get(name)
        )
    passed = [name for name, result in results.items() if result.promoted]

    def get_rank(name: str) -> tuple[bool, bool, float]:
        has_loss = name in passed and any(
            backtests.list_losses(name, other) for other in passed if other != name
        )
        return name not in passed, has_loss, _average_ratios(scores[name])

    ranking = sorted(results, key=get_rank)
    # The audit is slow, so it runs only until a candidate passes it.
    for name in ranking[: len(passed)]:
        result, failure = results[name], find_audit_failure(name)
        assert result.statistics is not None
        result = replace(result, statistics=replace(result.statistics, audit=failure or "passed"))
        if not failure:
            return result
        results[name] = replace(result, promoted=False, reason=f"it fails the look-ahead audit: {failure}")
    return results[ranking[0]]


def select_lowest_crps(tables: Mapping[str, pd.DataFrame], sampling: Sampling) -> str:
    """The name of the table with the lowest one-step CRPS on common dates. The first wins a tie."""
    if (rows := _align_tables(tables).get(Horizon(sampling, 1))) is None:
        return next(iter(tables))
    return min(rows.tables, key=lambda name: rows.tables[name]["crps"].sum())


def _evaluate_candidate(
    name: str, statistics: GateStatistics, horizon: Horizon, backtests: _Backtests, live: LiveRecord | None
) -> GateResult:
    """Every condition but the audit. `horizon` is that of the most significant gain."""
    gate, scores, pvalue = backtests.gate, statistics.scores, statistics.p_better_holm
    is_significant = pvalue < gate.significance
    adds_curve = name in backtests.curve_models and INCUMBENT not in backtests.curve_models
    gain = f"its error (CRPS) is {_format_ratio(scores[horizon].crps_ratio)} {horizon}"
    failures = backtests.list_losses(name, INCUMBENT)
    if not (failures or is_significant or adds_curve):
        failures.append(f"it is significantly better at no horizon: {gain} (p = {pvalue:.2g})")
    failures += list_coverage_failures(statistics.coverage, gate)
    if live and live.outcome_count >= MIN_OUTCOMES and live.p_worse < gate.significance:
        failures.append(
            f"in {live.outcome_count} live forecasts its error was {_format_ratio(live.crps_ratio)} "
            f"(p = {live.p_worse:.2g})"
        )
    if failures:
        return GateResult(name, False, "; ".join(failures), statistics)
    reason = f"{gain} (p = {pvalue:.2g})"
    if not is_significant:
        reason = f"it follows the futures curve. The backtest shows no significant gain: {reason}"
    reason += f", and {_format_ratio(_average_ratios(scores))} on average over the horizons. "
    worst = max(scores, key=lambda horizon: scores[horizon].crps_ratio)
    if (ratio := scores[worst].crps_ratio) >= 1.0005:
        reason += f"At worst it is {_format_ratio(ratio)}, {worst}, which is within the tolerance"
    else:
        reason += "It is worse at no horizon"
    return GateResult(name, True, reason, statistics, is_significant)


def _format_ratio(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'higher' if ratio > 1 else 'lower'}"


def _average_ratios(scores: Mapping[Horizon, HorizonScore]) -> float:
    return float(np.mean([score.crps_ratio for score in scores.values()] or [1]))


def _align_tables(tables: Mapping[str, pd.DataFrame]) -> dict[Horizon, AlignedForecasts]:
    """The `crps` and `row_index` of the common outcomes, shortest horizon first within each sampling."""
    scores = [
        table[[*COMPARISON_KEY, "origin", "target", "actual"]].assign(
            model=name, crps=crps(table), row_index=range(len(table))
        )
        for name, table in tables.items()
    ]
    return {
        Horizon(rows.key["sampling"], int(rows.key["horizon"])): rows
        for rows in iter_aligned_forecasts(pd.concat(scores, ignore_index=True))
    }
