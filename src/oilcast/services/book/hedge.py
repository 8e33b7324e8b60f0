"""The trades that a policy recommends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.params.book import CoverageLimit
from oilcast.risk.book.table import to_record
from oilcast.risk.cash_flows import (
    Periods,
    describe_omissions,
    index_cash_months,
    select_cash_legs,
    summarize_paths,
)
from oilcast.risk.collateral import Accounts, describe_thresholds, tabulate_collateral
from oilcast.risk.coverage import convert_volume
from oilcast.risk.hedging.candidates import list_candidates, select_tradable
from oilcast.risk.hedging.policy import DEFAULT_MAX_COVERAGE, Policy
from oilcast.risk.hedging.problem import HedgeProblem
from oilcast.risk.hedging.results import HedgeResult
from oilcast.risk.hedging.solver import Limit, Linear, minimize_terms
from oilcast.risk.measures import validate_confidence
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import Legs
from oilcast.risk.valuation.splitting import MAX_MONTHS_AHEAD
from oilcast.runtime.console import track_progress
from oilcast.services.book.budget import compute_coverage
from oilcast.services.book.collateral import get_thresholds
from oilcast.services.book.request import BookRequest
from oilcast.services.book.sampling import Mean, Sampler

TRAINING_STREAM = 1
MAX_TIGHTENINGS = 4
FRONTIER_FRACTIONS = (0.25, 0.5, 0.75, 0.98)  # of the way from the cheapest trades' risk to the least
TRADE_COLUMNS = [
    *("name", "market", "instrument", "quantity", "unit", "start", "end"),
    *("strike", "floor", "ceiling", "premium", "counterparty"),
]


def optimize_hedge(
    request: BookRequest,
    policy: Policy | None = None,
    hedge_markets: Sequence[str] = (),
    confidence: float = 0.95,
    mean: Mean = "curve",
) -> HedgeResult:
    """Trades are chosen at today's prices. Scenarios and shifts apply only to the reported figures."""
    policy = complete_policy(policy or Policy(), request)
    # A hedge market may have newer prices than the book's, and trades must be struck and valued on one date.
    request = replace(request, hedge_markets=hedge_markets or policy.markets)
    unshifted = replace(request, scenarios=(), shifts=()) if request.scenarios or request.shifts else request
    sampler, tradable, markets = prepare_hedge(unshifted, policy, hedge_markets, confidence, mean)
    problem = create_problem(sampler, tradable, markets, policy, confidence)
    validation = replace(problem, samples=sampler.sample_prices(0, policy.max_collateral is not None))
    sizes, notes = _solve_within_limits(problem, validation)
    trades = problem.create_trades(sizes)
    trades = [
        replace(trade, row=row) for row, trade in enumerate(sorted(trades, key=lambda p: str(p.start)), 2)
    ]
    if not trades:
        notes.append(
            Note("no_trades", "", "info", "No trade within the policy improves on the book as it is.")
        )
    if others := sorted(set(tradable["market"]) - {candidate.exposure for candidate in problem.candidates}):
        notes.append(Note("not_hedged", "", "info", f"No hedge market covers {', '.join(others)}."))

    hedged = replace(request, book=replace(request.book, positions=(*request.book.positions, *trades)))
    books = {"before": sampler.legs, "after": select_cash_legs(hedged.legs, hedged.state)}
    sampler = Sampler.from_request(hedged, books["after"], markets, mean)
    samples, (months, _) = sampler.sample_prices(0, has_far_contracts=True), index_cash_months(books["after"])
    flows = {
        name: samples.sample_cash_flows(legs, index_cash_months(legs)[1], len(months))
        for name, legs in books.items()
    }
    summary = pd.DataFrame([_summarize_flows(values.sum(axis=0), confidence) for values in flows.values()])
    summary.insert(0, "book", list(books))
    thresholds = get_thresholds(request)
    summary = summary.assign(
        premium=[0, problem.premiums @ sizes],
        cost=[0, problem.costs @ sizes],
        peak_collateral=[_compute_peak(legs, thresholds, samples, confidence) for legs in books.values()],
    )
    before = compute_coverage(request).rename(columns={"coverage": "coverage_before"})
    if thresholds or policy.max_collateral is not None:
        notes += describe_thresholds(Accounts.from_legs(hedged.legs, thresholds), thresholds)
    return HedgeResult(
        table=pd.DataFrame(map(to_record, trades), columns=TRADE_COLUMNS),
        positions=tuple(trades),
        summary=summary.round(2),
        budget=Periods.from_months(months).summarize_flows(flows, confidence),
        coverage=compute_coverage(hedged).merge(before[["month", "market", "coverage_before"]], how="left"),
        frontier=_trace_frontier(problem, validation),
        origin=request.state.date.item(),
        confidence=confidence,
        mean=mean,
        inputs=request.describe_inputs(request.state.date.item()),
        notes=(*notes, *sampler.list_notes(), *describe_omissions(hedged.legs, hedged.state)),
    )


def complete_policy(policy: Policy, request: BookRequest) -> Policy:
    """A policy without bands takes those of `book.limits.coverage`, and is free beyond them."""
    bands = sorted(request.context.params.book.limits.coverage, key=lambda band: band.months)
    if policy.coverage or not bands:
        return policy
    last_band = CoverageLimit(months=MAX_MONTHS_AHEAD, max=DEFAULT_MAX_COVERAGE)
    return policy.model_copy(update={"coverage": (*bands, last_band)})


def prepare_hedge(
    request: BookRequest, policy: Policy, hedge_markets: Sequence[str], confidence: float, mean: Mean
) -> tuple[Sampler, pd.DataFrame, list[str]]:
    """The sampler, the months that can be traded, and the hedge markets: by default the policy's, or else
    those of the physical positions.
    """
    validate_confidence(confidence)
    if not any(position.instrument == "physical" for position in request.legs.positions):
        raise OilcastError("The book has no physical position, so there is nothing to hedge.")
    legs = select_cash_legs(request.legs, request.state)
    if not len(tradable := select_tradable(compute_coverage(request), policy, request.state)):
        raise OilcastError(
            f"The book has no physical volume after {request.state.date.astype('datetime64[M]')} within the "
            "policy's coverage, so there is nothing to hedge."
        )
    markets = sorted(set(hedge_markets or policy.markets))
    sampler = Sampler.from_request(request, legs, {*markets, *policy.markets}, mean)
    return sampler, tradable, markets or sorted(set(tradable["market"]) & set(sampler.models))


def create_problem(
    sampler: Sampler, tradable: pd.DataFrame, markets: Sequence[str], policy: Policy, confidence: float
) -> HedgeProblem:
    request = sampler.request
    candidates = list_candidates(tradable, markets, policy, request.state)
    samples = sampler.sample_prices(TRAINING_STREAM, policy.max_collateral is not None)
    return HedgeProblem(
        sampler.legs, tradable, candidates, policy, samples, confidence, get_thresholds(request)
    )


def _solve_within_limits(problem: HedgeProblem, validation: HedgeProblem) -> tuple[np.ndarray, list[Note]]:
    """A sampled limit that the budget's own paths breach is tightened by that sampling error."""
    limits, reported = problem.list_limits(), validation.list_limits()
    sizes = problem.solve_sizes(limits)
    for attempt in range(MAX_TIGHTENINGS + 1):
        gaps = [
            0 if isinstance(measure, Linear) else measure.compute_tangent(sizes)[0] - maximum
            for _, measure, maximum in reported
        ]
        if max(gaps) <= 0.01:
            return sizes, []
        limits = [
            limit._replace(maximum=min(limit.maximum, limit.measure.compute_tangent(sizes)[0]) - 1.5 * gap)
            if gap > 0
            else limit
            for limit, gap in zip(limits, gaps, strict=True)
        ]
        try:
            sizes = problem.solve_sizes(limits) if attempt < MAX_TIGHTENINGS else sizes
        except OilcastError:
            break
    breaches = [f"{limit.name} by {gap:,.0f}" for limit, gap in zip(limits, gaps, strict=True) if gap > 0.01]
    text = f"On the budget's paths the trades miss {' and '.join(breaches)}, which is sampling error."
    return sizes, [Note("limit_missed", "", "warning", text)]


def _trace_frontier(problem: HedgeProblem, validation: HedgeProblem) -> pd.DataFrame:
    """Within every limit but the worst case."""
    limits = [limit for limit in problem.list_limits() if limit.measure is not problem.worst_case]
    terms, risk = problem.list_terms("premium"), problem.neutral_worst_case
    points = [
        sizes
        for objective in ("premium", "shortfall")
        if (sizes := minimize_terms(problem.list_terms(objective), limits, problem.max_sizes)) is not None
    ]
    highest, lowest = (risk.compute_tangent(sizes)[0] for sizes in (points[0], points[-1]))
    fractions = FRONTIER_FRACTIONS if highest - lowest > 1e-4 * abs(highest) else ()
    for fraction in track_progress(fractions, "Tracing the frontier", len(fractions)):
        target = Limit("risk", risk, highest + fraction * (lowest - highest))
        if (sizes := minimize_terms(terms, [*limits, target], problem.max_sizes)) is not None:
            points.insert(-1, sizes)
    rows, total, records, state = problem.tradable, validation.worst_case, [], problem.samples.state
    weights = rows["exposure"].abs() * [
        convert_volume(name, rows["market"].iloc[0], state) for name in rows["market"]
    ]
    for sizes in points if fractions else points[:1]:
        statistics = _summarize_flows(total.base + total.payoffs @ sizes, problem.confidence)
        coverage = np.average(rows["coverage"] + problem.coverages[0] @ sizes, weights=weights)
        outlays = {"outlay": problem.outlays @ sizes, "premium": problem.premiums @ sizes}
        records.append(
            {name: round(value, 2) for name, value in (outlays | statistics).items()} | {"coverage": coverage}
        )
    return pd.DataFrame(records)


def _summarize_flows(flows: np.ndarray, confidence: float) -> dict[str, float]:
    statistics = {name: float(value) for name, value in summarize_paths(flows, confidence).items()}
    return statistics | {"worst_case": statistics["mean"] - statistics["es"]}


def _compute_peak(
    legs: Legs, thresholds: dict[str, float], samples: PriceSamples, confidence: float
) -> float:
    accounts = Accounts.from_legs(legs.select_open(samples.state.date), thresholds)
    return (
        tabulate_collateral(accounts, samples, confidence).table["peak_tail"].iloc[-1]
        if accounts.names
        else 0.0
    )
