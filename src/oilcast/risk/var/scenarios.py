"""A book under scenarios: the prices that they imply, and the P&L of reaching them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oilcast.features.returns import to_log
from oilcast.risk.valuation import LegInputs, Legs, MarketState, value_legs
from oilcast.risk.var.loadings import iter_terms
from oilcast.risk.var.marks import Marks
from oilcast.simulation.factors import SPOT, Factor, Models, compute_rank_weights, compute_spot_weights
from oilcast.simulation.scenarios import Scenario, ShiftSchedule, compute_shift_schedule, shift_prices


def apply_scenarios(
    legs: Legs, state: MarketState, inputs: LegInputs, models: Models, scenarios: Sequence[Scenario]
) -> tuple[Marks, np.ndarray]:
    """The marks at the scenarios' prices, and each position's P&L by the last scenario's date."""
    shocks = compute_shift_schedule(models, models, [scenario for scenario in scenarios if not scenario.date])
    schedules, moved, marks = [shocks], inputs, Marks.from_inputs(legs, state, inputs)
    if dated := [
        _subtract_forward_price(scenario, models, shocks) for scenario in scenarios if scenario.date
    ]:
        schedules.append(compute_shift_schedule(models, models, dated))
    for schedule in schedules:
        changes, price_factors = _compute_changes(marks, schedule)
        moved = replace(moved, forwards=moved.forwards.move_prices(changes))
        marks = replace(
            Marks.from_inputs(legs, state, moved), price_factors=marks.price_factors * price_factors
        )
    # Options decay until the last date. As in VaR, no interest accrues.
    moved = replace(moved, forwards=moved.forwards.advance_to(max(schedules[-1].dates[-1], state.date)))
    return marks, legs.sum_by_position(value_legs(legs, moved).value - value_legs(legs, inputs).value)


def _subtract_forward_price(scenario: Scenario, models: Models, shocks: ShiftSchedule) -> Scenario:
    """The same relative surprise on today's price. What the curve and the shocks imply moves no contract."""
    history, date, shifts = (
        models[scenario.market].history,
        np.array(scenario.date, "datetime64[D]"),
        shocks.log_shifts[0],
    )
    origin, floor = np.array(history.dates[-1]), history.floors[-1]
    shock = compute_spot_weights(list(shifts), history, origin, date) @ list(shifts.values())
    expected = to_log(history.forward_curve.price_spot(origin, date), floor) + shock
    surprise = to_log(np.array(scenario.get_price(history)), floor) - expected
    price = float(shift_prices(history.prices[-1], surprise, floor))
    return replace(scenario, value=price, is_relative=False, has_currency=True)


def _compute_changes(marks: Marks, schedule: ShiftSchedule) -> tuple[np.ndarray, np.ndarray]:
    """Each fixing's change by its date or the schedule's end, and each underlying's growth factor."""
    factors, knots = (
        list(schedule.log_shifts[0]),
        np.array([list(shifts.values()) for shifts in schedule.log_shifts]),
    )
    start, end = marks.origins[0], max(schedule.dates[-1], marks.origins[0])
    dates = marks.fixings.dates.clip(start, end)
    knot_weights = np.stack(
        [np.interp(dates.astype(int), schedule.dates.astype(int), row) for row in np.eye(len(knots))], axis=-1
    )
    changes, price_factors = np.zeros(dates.shape), np.ones(marks.floors.shape)
    for market, indices, ranks, weights, prices in iter_terms(marks, dates):
        contract_shifts = compute_rank_weights(factors, market, ranks) @ knots.T
        by_knot = np.where(ranks[..., None] == SPOT, knots[:, factors.index(Factor(market))], contract_shifts)
        shifts = (by_knot * knot_weights[:, indices]).sum(axis=-1)
        if marks.legs.underlyings[indices[0]].kind == "spot":  # inventory is held until the end
            curve = marks.curves[market]
            spot, forward = (
                to_log(curve.price_spot(np.array(start), np.array(date)), marks.floors[0, indices[0]])
                for date in (start, end)
            )
            shifts += forward - spot
        changes[:, indices] += weights * (shift_prices(prices, shifts, marks.floors[0, indices[0]]) - prices)
        price_factors[:, indices] = np.exp(shifts[..., -1])
    return changes[0], price_factors
