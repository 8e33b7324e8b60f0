"""A hedging policy replayed on history, beside the usual rules."""

import copy
import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, MONTH, get_period_end
from oilcast.notes import Note
from oilcast.risk.cash_flows import summarize_paths
from oilcast.risk.hedging import replay
from oilcast.risk.hedging.candidates import select_tradable, split_candidates
from oilcast.risk.hedging.policy import Policy
from oilcast.risk.hedging.results import HedgeBacktest
from oilcast.risk.notes import format_names
from oilcast.risk.valuation import MarketState
from oilcast.risk.valuation.quotes import Quotes
from oilcast.runtime.console import track_progress
from oilcast.services.book.budget import compute_coverage
from oilcast.services.book.hedge import complete_policy, create_problem, prepare_hedge
from oilcast.services.book.request import BookRequest
from oilcast.services.book.sampling import Mean

PATH_COUNT = 2**12
DEFAULT_YEAR_COUNT = 10


class _PastRequest(BookRequest):
    @cached_property
    def state(self) -> MarketState:
        return _drop_undated_quotes(super().state)


def _drop_undated_quotes(state: MarketState) -> MarketState:
    """They are today's, so on a past date they would look ahead."""
    return replace(state, quotes=Quotes(quote for quote in state.quotes.quotes if quote.date is not None))


def backtest_hedge(
    request: BookRequest,
    start: dt.date | None = None,
    end: dt.date | None = None,
    policy: Policy | None = None,
    hedge_markets: Sequence[str] = (),
    confidence: float = 0.95,
    mean: Mean = "curve",
) -> HedgeBacktest:
    """From each quarter's end from `start` to `end`, the book's volumes are hedged for the next 12 months."""
    if request.scenarios or request.shifts:
        raise OilcastError("A backtest replays the prices of the past, so it takes no scenario and no shift.")
    policy = complete_policy(policy or Policy(), request)
    if policy.worst_case is not None:
        raise OilcastError(
            f"worst_case={policy.worst_case:,.0f} is an amount at today's prices, so it cannot be "
            "replayed at other prices. Use objective: shortfall without it."
        )
    book = replace(request.book, positions=request.legs.positions)
    markets = sorted(
        {*replay.roll_book(book, request.state.date).markets, *(hedge_markets or policy.markets)}
    )
    origins, notes = _select_origins(request.state, markets, start, end)
    records, infeasible, present = [], [], _drop_undated_quotes(request.state)
    if len(present.quotes.quotes) < len(request.state.quotes.quotes):
        notes.append(Note("undated_quotes", "", "info", "Quotes without a date are not used in the replay."))
    for origin in track_progress(origins, "Replaying quarters", len(origins)):
        # A copy of the context shares the data, and its models are freed with it.
        context = copy.copy(request.context)
        past_book = replay.roll_book(book, origin)
        past = _PastRequest(
            context, past_book, origin.item(), request.currency, model=request.model, quotes=request.quotes
        )
        rows, is_feasible = _replay_origin(past, present, policy, hedge_markets, confidence, mean)
        records += rows
        if not is_feasible:
            infeasible.append(str(origin))
    table = pd.DataFrame(records).astype({"origin": "datetime64[s]"})
    scores = replay.score_methods(table)
    notes.append(replay.describe_winner(scores, len(origins)))
    if infeasible:
        text = f"The policy was infeasible, so nothing was traded, on {format_names(infeasible)}."
        notes.append(Note("infeasible", "", "warning", text))
    if names := [position.name for position in book.positions if position.instrument != "physical"]:
        text = f"Only physical volumes are replayed. Left out: {format_names(names)}."
        notes.append(Note("hedges_omitted", "", "info", text))
    if request.model is None and request.context.data is None:
        text = "Each fit saw only earlier data, but the champions were chosen on later data too."
        notes.append(Note("selection_bias", "", "info", text))
    return HedgeBacktest(
        table=table,
        scores=scores,
        confidence=confidence,
        inputs=request.describe_inputs(request.state.date.item()),
        notes=(*notes, *request.legs.notes, *request.context.snapshot.notes),
    )


def _select_origins(
    state: MarketState, markets: Sequence[str], start: dt.date | None, end: dt.date | None
) -> tuple[np.ndarray, list[Note]]:
    """Those whose next 12 months have finished in every market, and on which every curve had started."""
    curves = {market: state.get_curve(market) for market in markets if state.has_market(market)}
    last_dates = [dates[-1] for curve in curves.values() if len(dates := curve.dates)]
    last_dates += [
        curve.curve.dates[-1] for curve in curves.values() if curve.curve and not curve.is_followed
    ]
    last_date = min([state.date, *last_dates])
    finished_month = np.busday_offset(last_date, 1, roll="backward").astype("datetime64[M]") - MONTH
    latest = get_period_end(
        np.array([finished_month - replay.MONTH_COUNT * MONTH], "datetime64[D]"), "monthly"
    )[0]
    last_origin = min(np.datetime64(end or latest, "D"), latest)
    first_origin = np.datetime64(start, "D") if start else last_origin - DEFAULT_YEAR_COUNT * 365 * DAY
    if not len(origins := replay.list_origins(first_origin, last_origin)):
        raise OilcastError(
            f"No quarter ends from start={first_origin} to end={end or last_origin} whose next 12 months "
            f"have prices. The prices end on {last_date}, so the quarter must end by {latest}."
        )
    notes = []
    if end and len(replay.list_origins(last_origin + DAY, np.datetime64(end))):
        text = f"The prices end on {last_date}, so the last replay is from {origins[-1]}."
        notes.append(Note("unfinished_origins", "", "info", text))
    for market, curve in curves.items():
        if count := int(np.isinf(curve.get_ages(origins)).sum()):
            text = (
                f"{market} had no futures curve on {count} of the {len(origins)} dates. Its budgets and "
                "strikes were then flat at the nearest price, at which no real hedge could be traded."
            )
            notes.append(Note("no_curve", market, "warning", text))
    return origins, notes


def _replay_origin(
    past: BookRequest,
    present: MarketState,
    policy: Policy,
    hedge_markets: Sequence[str],
    confidence: float,
    mean: Mean,
) -> tuple[list[dict[str, object]], bool]:
    """`past` sees only the data up to its date. `present` is used for outcomes and for later layers."""
    sampler, tradable, markets = prepare_hedge(past, policy, hedge_markets, confidence, mean)
    sampler = replace(sampler, min_month_count=replay.MONTH_COUNT, path_count=PATH_COUNT)
    problem, state = create_problem(sampler, tradable, markets, policy, confidence), past.state
    months = select_tradable(compute_coverage(past), Policy(), state)
    trades = {replay.UNHEDGED: [], **replay.list_rule_trades(months, markets, policy, state)}
    try:
        trades[replay.OPTIMISED] = problem.create_trades(problem.solve_sizes(problem.list_limits()))
        is_feasible = True
    except OilcastError:
        trades[replay.OPTIMISED], is_feasible = [], False
    samples, outcomes = problem.samples, present.with_date(state.date)
    later = {replay.LAYERED: replay.list_later_layers(months, trades[replay.LAYERED], policy, outcomes)}
    all_trades = {method: [*positions, *later.get(method, ())] for method, positions in trades.items()}
    peaks, records = replay.compute_peak_collateral(all_trades, problem.thresholds, outcomes), []
    for method, positions in trades.items():
        legs = split_candidates([*past.book.positions, *positions], state)
        flows = summarize_paths(samples.sample_cash_flows(legs, np.zeros(len(legs), int), 1)[0], confidence)
        realised = replay.compute_realised_flow(
            split_candidates([*past.book.positions, *all_trades[method]], outcomes), present
        )
        amounts = {"budget": flows["mean"], "realised": realised, "error": realised - flows["mean"]}
        amounts |= {"low": flows["low"], "high": flows["high"], "peak_collateral": peaks[method]}
        amounts["premium"] = legs.premiums.sum() / state.get_exchange_rate()
        rounded = {name: round(float(amount), 2) + 0.0 for name, amount in amounts.items()}
        records.append({"origin": state.date, "method": method, **rounded})
    return records, is_feasible
