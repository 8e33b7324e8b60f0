"""A book's VaR and expected shortfall, by position and in total."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.risk.book.position import TOTAL_NAME, Book
from oilcast.risk.measures import validate_confidence
from oilcast.risk.notes import describe_curve_starts, describe_curves, describe_origins, format_names
from oilcast.risk.valuation.legs import Legs, split_book
from oilcast.risk.var.exposures import Valuation, list_book_factors
from oilcast.risk.var.results import RiskResult
from oilcast.risk.var.shifts import PriceShift
from oilcast.risk.var.stress import PastPrices, compute_stressed_var, replay_crises
from oilcast.simulation.copula import BATCH_COUNT, compute_quantiles, create_generator, draw_innovations
from oilcast.simulation.dependence import Dependence, estimate_dependence, get_days_per_step
from oilcast.simulation.factors import Factor, Models, get_joint_origin
from oilcast.simulation.moves import MoveDistribution
from oilcast.simulation.scenarios import (
    SHOCK_DAYS,
    Scenario,
    compute_log_shifts,
    validate_scenarios,
)

MAX_HORIZON = 252
MAX_HORIZON_COUNT = 8
MIN_PATH_COUNT, MAX_PATH_COUNT = 2**15, 2**19
TARGET_SAMPLING_ERROR = 0.008  # of VaR; below 1%, because the estimate of the error is itself uncertain
POSITION_CHUNK_SIZE = 500


def validate_horizons(horizons: Sequence[int]) -> None:
    if not 1 <= len(horizons) <= MAX_HORIZON_COUNT:
        raise OilcastError(f"There are {len(horizons)} horizons; expected 1 to {MAX_HORIZON_COUNT}.")
    for horizon in horizons:
        if not (isinstance(horizon, Integral) and 1 <= int(horizon) <= MAX_HORIZON):
            raise OilcastError(
                f"horizon={horizon} is out of range; expected 1 to {MAX_HORIZON} trading days."
            )


def compute_risk(
    models: Models,
    book: Book,
    *,
    horizons: Sequence[int] = (1, 10),
    confidence: float = 0.99,
    scenarios: Sequence[Scenario] = (),
    seed: int = 0,
) -> RiskResult:
    """Each market moves for `horizons` trading days from its own origin.

    With `scenarios`, `scenario_pnl` is the P&L of reaching their prices, and every move starts from there.
    """
    validate_confidence(confidence)
    validate_horizons(horizons)
    validate_scenarios(scenarios, models)
    legs, markets = split_book(book, models), book.markets
    origin = get_joint_origin(models[market].history for market in markets)
    factors = list_book_factors(models, markets, origin)
    valuations = {days: value_book(legs, models, factors, days) for days in sorted({1, *horizons})}
    used_factors = {factor for valuation in valuations.values() for factor in valuation.list_used_factors()}
    for valuation in valuations.values():
        valuation.select_factors([factor for factor in factors if factor in used_factors])
    dependence = estimate_dependence(
        models, valuations[1].factors, np.array([origin]), max(SHOCK_DAYS, *horizons)
    )
    past = PastPrices.from_histories({market: models[market].history for market in markets})
    notes = _describe_book(book, models, valuations[1])
    shift, scenario_pnl = PriceShift(models, {}), None
    if scenarios:
        shift, scenario_pnl = _evaluate_scenarios(legs, models, factors, scenarios, origin)
    tables = []
    for days in dict.fromkeys(horizons):
        valuation = valuations[days]
        columns = _simulate_risk(
            valuation, models, dependence, days, confidence, shift, create_generator(seed, origin)
        )
        covariances = past.estimate_covariances(dependence, days, origin)
        stress = compute_stressed_var(valuation.remove_carry(), shift, past, covariances, days, confidence)
        stressed_vars = np.r_[stress.positions, stress.total] if stress else np.nan
        if stress:
            notes.append(f"Stressed {days}-day VaR is from {stress.start} to {stress.end}.")
        names = [*(position.name for position in book.positions), TOTAL_NAME]
        table = pd.DataFrame({"name": names, "horizon": days, **columns})
        table.insert(5, "stressed_var", stressed_vars)
        tables.append(table if scenario_pnl is None else table.assign(scenario_pnl=scenario_pnl))
    covariances = past.estimate_covariances(dependence, SHOCK_DAYS, origin)
    crises = replay_crises(valuations[1].remove_carry(), shift, past, covariances)
    notes += describe_curve_starts(models, valuations[1].factors)
    return RiskResult(
        pd.concat(tables, ignore_index=True), crises, origin.item(), confidence, notes=tuple(notes)
    )


def value_book(
    legs: Legs, models: Models, factors: list[Factor], days: int, is_trend: bool = False
) -> Valuation:
    """The valuation at each market's latest origin."""
    histories = {factor.market: models[factor.market].history for factor in factors}
    rows = {market: np.array([len(history) - 1]) for market, history in histories.items()}
    ends = {market: _add_trading_days(history, days) for market, history in histories.items()}
    return Valuation(legs, models, rows, ends, factors, is_trend)


def _add_trading_days(history: History, days: int) -> np.ndarray:
    if history.frequency == "daily":
        return history.calendar.add_steps(history.dates[-1:], days)
    return np.busday_offset(history.dates[-1:], days, roll="backward")


def _describe_book(book: Book, models: Models, valuation: Valuation) -> list[str]:
    legs = valuation.legs
    is_open = valuation.loadings[0].any(axis=1)[legs.underlying_indices]
    settled_indices = np.setdiff1d(np.arange(legs.position_count), legs.position_indices[is_open])
    dated_markets = dict.fromkeys(
        underlying.market for underlying in legs.underlyings if underlying.kind != "spot"
    )
    notes = [*describe_origins(models, book.markets), *describe_curves(models, dated_markets)]
    for market in book.markets:
        if (frequency := models[market].history.frequency) != "daily":
            notes.append(
                f"{market} has {frequency} prices, so its moves are scaled by the square root of time."
            )
    if markets := [market for market in book.markets if models[market].history.nowcast_errors[-1]]:
        notes.append(f"VaR includes the nowcast's error in today's spot price of {', '.join(markets)}.")
    if len(settled_indices):
        names = [book.positions[index].name for index in settled_indices]
        notes.append(f"These positions have settled, and carry no risk: {format_names(names)}.")
    return notes


def _evaluate_scenarios(
    legs: Legs, models: Models, factors: list[Factor], scenarios: Sequence[Scenario], origin: np.datetime64
) -> tuple[PriceShift, np.ndarray]:
    """The scenarios' shift, and the P&L of each position and the total by the last scenario's date."""
    dates = [np.datetime64(scenario.date) for scenario in scenarios if scenario.date]
    days = max(int(np.busday_count(origin, max(dates))), 1) if dates else 1
    log_shifts = compute_log_shifts(
        models, (factor.market for factor in factors), scenarios, max(days, SHOCK_DAYS)
    )
    shift = PriceShift(models, log_shifts)
    valuation, no_move = value_book(legs, models, factors, days, is_trend=True), np.zeros((len(factors), 1))
    pnl = valuation.compute_positions(shift.shift_moves(no_move, factors))[:, 0]
    if not dates:
        pnl -= valuation.compute_positions(no_move)[:, 0]
    return shift, np.r_[pnl, pnl.sum()]


def _simulate_risk(
    valuation: Valuation,
    models: Models,
    dependence: Dependence,
    days: int,
    confidence: float,
    shift: PriceShift,
    generator: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The simulated columns of the risk table, with an entry for each position and one for the total."""
    factors, tail = valuation.factors, 1 - confidence
    steps = {
        market: np.array([days / get_days_per_step(models[market].history.frequency)])
        for market in valuation.rows
    }
    distribution = MoveDistribution.from_models(models, dependence, valuation.rows, steps, days)
    offsets = shift.compute_offsets(valuation)
    path_count = MIN_PATH_COUNT
    while True:
        moves = distribution.draw_moves(
            draw_innovations(generator, days, len(factors), path_count, BATCH_COUNT)
        )[0]
        moves = shift.shift_moves(moves, factors)
        total = valuation.compute_total(moves[None])[0] - offsets.sum()
        batch_vars = compute_quantiles(total.reshape(BATCH_COUNT, -1), np.array([tail]))
        sampling_error = float(batch_vars.std(ddof=1)) / BATCH_COUNT**0.5
        total_var, total_es = _measure_tail(total[None], tail * path_count)
        required_count = (
            path_count * (sampling_error / (TARGET_SAMPLING_ERROR * abs(total_var[0]) + 1e-9)) ** 2
        )
        if required_count <= path_count or path_count == MAX_PATH_COUNT:
            break
        path_count = min(2 ** int(np.ceil(np.log2(required_count))), MAX_PATH_COUNT)
    standalone_vars, standalone_es = _compute_standalone_risk(valuation, moves, tail)
    components = _compute_components(valuation, moves, total, tail, total_var[0], offsets)
    return {
        "var": np.r_[standalone_vars + offsets, total_var],
        "es": np.r_[standalone_es + offsets, total_es],
        "component_var": np.r_[components, total_var],
        "sampling_error": np.r_[np.full(len(offsets), np.nan), sampling_error],
    }


def _measure_tail(pnl: np.ndarray, tail_count: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's VaR and expected shortfall, where the tail holds its `tail_count` worst paths."""
    kept_count = int(tail_count) + 2
    worst = -np.sort(np.partition(pnl, kept_count, axis=1)[:, :kept_count]).astype(float)
    indices = np.arange(kept_count)
    var_weights = np.maximum(1 - np.abs(indices + 0.5 - tail_count), 0)
    return worst @ var_weights + 0.0, worst @ (tail_count - indices).clip(0, 1) / tail_count + 0.0


def _compute_standalone_risk(
    valuation: Valuation, moves: np.ndarray, tail: float
) -> tuple[np.ndarray, np.ndarray]:
    """A position's value is monotonic in its underlyings, so only the paths in their tails are revalued."""
    legs, path_count = valuation.legs, moves.shape[1]
    results = np.zeros((2, legs.position_count))
    leg_markets = np.array([underlying.market for underlying in legs.underlyings])[legs.underlying_indices]
    directions = np.sign(legs.quantities) * np.where(legs.option_signs == 0, 1, legs.option_signs)
    candidate_count = int(1.5 * tail * path_count)
    for market in valuation.rows:
        is_candidate = {1: np.zeros(path_count, dtype=bool), -1: np.zeros(path_count, dtype=bool)}
        for index in np.unique(legs.underlying_indices[leg_markets == market]):
            changes = valuation.compute_changes(moves[None], index)[0]
            low, high = np.sort(changes)[[candidate_count, -candidate_count]]
            is_candidate[1] |= changes < low
            is_candidate[-1] |= changes > high
        for direction, is_selected in is_candidate.items():
            if not is_selected.any():
                continue
            indices = np.unique(legs.position_indices[(leg_markets == market) & (directions == direction)])
            selected_moves = moves[:, is_selected]
            for start in range(0, len(indices), POSITION_CHUNK_SIZE):
                chunk = indices[start : start + POSITION_CHUNK_SIZE]
                results[:, chunk] = _measure_tail(
                    valuation.compute_positions(selected_moves, chunk), tail * path_count
                )
    return results[0], results[1]


def _compute_components(
    valuation: Valuation,
    moves: np.ndarray,
    total: np.ndarray,
    tail: float,
    total_var: float,
    offsets: np.ndarray,
) -> np.ndarray:
    """Euler's allocation: each position's expected loss given that the book loses `total_var`.

    It is a regression on the paths around that quantile, whose slopes add up to one.
    """
    tail_count = tail * len(total)
    half_width = min(int(tail_count / 2), 500)
    start, stop = int(tail_count) - half_width, int(tail_count) + half_width
    path_indices = np.argpartition(total, [start, stop])[start:stop]
    losses = -valuation.compute_positions(moves[:, path_indices]).astype(float)
    deviations = losses.sum(axis=0) - losses.sum(axis=0).mean()
    slopes = losses @ deviations / (deviations @ deviations or 1)
    components = losses.mean(axis=1) + offsets
    return components + slopes * (total_var - components.sum())
