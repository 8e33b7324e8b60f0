"""The promotion gate: whether a candidate's backtest is better than the incumbent's."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oilcast.evaluation.leaderboard import COMPARISON_KEY, MIN_OUTCOMES, align_outcomes
from oilcast.evaluation.metrics import crps, is_covered
from oilcast.evaluation.significance import adjust_pvalues, count_overlap, run_diebold_mariano_test
from oilcast.params.base import Sampling
from oilcast.params.forecasting import GateParams

INCUMBENT_LABEL = ""  # not its model name, since a candidate can be the same model with other settings
# The limit for the mean CRPS ratio if the backtest mostly precedes the curve, so that it cannot show a gain.
SHORT_CURVE_MAX_RATIO, MIN_CURVE_COVERAGE = 1.02, 0.5


class HorizonScore(NamedTuple):
    crps_ratio: float
    pvalue: float


@dataclass(frozen=True)
class GateStatistics:
    """A candidate's statistics against the incumbent."""

    outcome_count: int
    candidate_count: int
    p_better: float
    p_better_holm: float
    comparisons: Mapping[Sampling, Mapping[int, HorizonScore]]  # by horizon; the alternative is "worse"
    coverage: Mapping[float, float]
    max_mean_ratio: float | None = None  # set if it uses a current curve that the incumbent ignores
    audit: str | None = None

    @property
    def mean_crps_ratio(self) -> float:
        """Over all samplings and horizons."""
        ratios = [item.crps_ratio for horizons in self.comparisons.values() for item in horizons.values()]
        return float(np.mean(ratios))

    def get_figures(self, sampling: Sampling) -> dict[str, Any]:
        """The content of the `figures` tag on that sampling's version."""
        comparisons = self.comparisons.get(sampling, {})
        return {
            "outcomes": self.outcome_count,
            "candidates": self.candidate_count,
            "p_better": self.p_better,
            "p_better_holm": self.p_better_holm,
            "crps_ratio": {horizon: comparison.crps_ratio for horizon, comparison in comparisons.items()},
            "p_worse": {horizon: comparison.pvalue for horizon, comparison in comparisons.items()},
            "coverage": dict(self.coverage),
            **({"mean_crps_ratio": self.mean_crps_ratio} if self.max_mean_ratio else {}),
        } | ({"audit": self.audit} if self.audit else {})


@dataclass(frozen=True)
class GateResult:
    challenger: str | None  # None if no contest was possible
    promoted: bool
    reason: str
    evidence: GateStatistics | None = None


def compute_coverage(table: pd.DataFrame, sampling: Sampling, gate: GateParams) -> dict[float, float]:
    """The fraction of one-step outcomes inside each central range."""
    rows = _select_rows(table, sampling, 1).dropna(subset="actual")
    return {
        width: float(np.mean(is_covered(rows, width))) if len(rows) else np.nan for width in gate.coverage
    }


def list_coverage_failures(coverage: Mapping[float, float], gate: GateParams) -> list[str]:
    return [
        f"its {width:.0%} range held {fraction:.1%} of outcomes, outside the tolerance of "
        f"{100 * gate.coverage[width]:g} points"
        for width, fraction in coverage.items()
        if not abs(fraction - width) <= gate.coverage[width] + 1e-12
    ]


def select_challenger(
    incumbent: pd.DataFrame,
    candidates: Mapping[str, pd.DataFrame],
    sampling: Sampling,
    gate: GateParams,
    find_audit_failure: Callable[[str], str | None],
    curve_candidates: Collection[str] = (),
    curve_coverage: float = 1.0,
) -> GateResult:
    """Decide for one market, from forecast tables that hold all its samplings.

    A candidate must be better and calibrated one step ahead at `sampling`, and worse at no horizon of any
    sampling. The audit is slow, so it runs only for a candidate that meets these conditions.

    `curve_candidates` use a current futures curve that the incumbent ignores. A curve matters months ahead,
    where a test has little power, so they are tried first, and a mean CRPS ratio below 1 counts as better.
    `curve_coverage` is the fraction of the backtest's origins that have the curve.
    """
    if not candidates:
        return GateResult(None, False, "there is no other candidate")
    tables = _align_tables({INCUMBENT_LABEL: incumbent, **candidates})
    incumbent = tables.pop(INCUMBENT_LABEL)
    if (outcome_count := len(_select_rows(incumbent, sampling, 1))) < MIN_OUTCOMES:
        reason = f"a contest needs {MIN_OUTCOMES} common {sampling} outcomes, and there are {outcome_count}"
        return GateResult(None, False, reason)
    one_step = {name: _compare_crps(table, incumbent, sampling, 1, "less") for name, table in tables.items()}
    adjusted_pvalues = dict(
        zip(one_step, adjust_pvalues([test.pvalue for test in one_step.values()]), strict=True)
    )
    results, max_mean_ratio = [], 1.0 if curve_coverage >= MIN_CURVE_COVERAGE else SHORT_CURVE_MAX_RATIO
    # If the best candidate is disqualified, the next one can still be promoted.
    for name in sorted(one_step, key=lambda name: (name not in curve_candidates, one_step[name].crps_ratio)):
        evidence = GateStatistics(
            outcome_count,
            len(candidates),
            one_step[name].pvalue,
            float(adjusted_pvalues[name]),
            _compare_all_horizons(tables[name], incumbent),
            compute_coverage(tables[name], sampling, gate),
            max_mean_ratio if name in curve_candidates else None,
        )
        results.append(_evaluate_candidate(name, evidence, sampling, gate, find_audit_failure))
        if results[-1].promoted:
            return results[-1]
    return results[0]


def select_lowest_crps(tables: Mapping[str, pd.DataFrame], sampling: Sampling) -> str:
    """The name of the table with the lowest one-step CRPS on common dates. The first wins a tie."""
    aligned = _align_tables({name: _select_rows(table, sampling, 1) for name, table in tables.items()})
    return min(aligned, key=lambda name: crps(aligned[name]).sum())


def _evaluate_candidate(
    name: str,
    evidence: GateStatistics,
    sampling: Sampling,
    gate: GateParams,
    find_audit_failure: Callable[[str], str | None],
) -> GateResult:
    ratio, pvalue = evidence.comparisons[sampling][1].crps_ratio, evidence.p_better_holm
    summary = f"its {sampling} one-step CRPS is {ratio:.3f} of the incumbent's (corrected p = {pvalue:.2g})"
    failures = []
    if not (ratio < 1 and pvalue < gate.significance):
        failures.append(f"{summary}, which is not significantly lower")
        if limit := evidence.max_mean_ratio:
            summary = (
                "it uses the futures curve, which the incumbent ignores, and its mean CRPS ratio to the "
                f"incumbent over all horizons is {evidence.mean_crps_ratio:.3f}"
            )
            summary += f" (limit {limit:g}{', as most of the backtest precedes the curve' * (limit > 1)})"
            failures = (
                [] if evidence.mean_crps_ratio < limit else [*failures, f"{summary}, which is too high"]
            )
    failures += list_coverage_failures(evidence.coverage, gate)
    # Bonferroni over the samplings, so that adding one does not raise the rate of false rejections.
    significance = gate.significance / len(evidence.comparisons)
    failures += [
        f"it is worse at {compared_sampling} horizon {horizon} (p = {comparison.pvalue:.2g})"
        for compared_sampling, comparisons in evidence.comparisons.items()
        for horizon, comparison in comparisons.items()
        if comparison.pvalue < significance
    ]
    if not failures:
        audit_failure = find_audit_failure(name)
        evidence = replace(evidence, audit=audit_failure or "passed")
        failures += [f"it fails the look-ahead audit: {audit_failure}"] if audit_failure else []
    return GateResult(name, not failures, "; ".join(failures) or summary, evidence)


def _align_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows with a known outcome that all tables share, in the same order."""
    keys = [
        table[[*COMPARISON_KEY, "origin", "target", "actual"]].assign(model=name, row_index=range(len(table)))
        for name, table in tables.items()
    ]
    aligned = align_outcomes(pd.concat(keys, ignore_index=True))
    return {
        name: table.take(aligned["row_index"][aligned["model"] == name].to_numpy())
        for name, table in tables.items()
    }


def _select_rows(table: pd.DataFrame, sampling: Sampling, horizon: int) -> pd.DataFrame:
    return table[(table["sampling"] == sampling) & (table["horizon"] == horizon)]


def _compare_all_horizons(
    table: pd.DataFrame, incumbent: pd.DataFrame
) -> dict[Sampling, dict[int, HorizonScore]]:
    comparisons: dict[Sampling, dict[int, HorizonScore]] = {}
    for sampling, horizon in incumbent[["sampling", "horizon"]].drop_duplicates().itertuples(index=False):
        if len(_select_rows(table, sampling, horizon)):
            comparison = _compare_crps(table, incumbent, sampling, horizon, "greater")
            comparisons.setdefault(sampling, {})[int(horizon)] = comparison
    return comparisons


def _compare_crps(
    table: pd.DataFrame, incumbent: pd.DataFrame, sampling: Sampling, horizon: int, alternative: str
) -> HorizonScore:
    rows = _select_rows(table, sampling, horizon)
    losses, incumbent_losses = crps(rows), crps(_select_rows(incumbent, sampling, horizon))
    pvalue = run_diebold_mariano_test(losses, incumbent_losses, count_overlap(rows), alternative).pvalue
    return HorizonScore(
        float(losses.mean() / incumbent_losses.mean()), 1.0 if np.isnan(pvalue) else float(pvalue)
    )
