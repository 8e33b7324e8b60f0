"""Notes on what a book's VaR rests on."""

from collections.abc import Collection

import numpy as np

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY
from oilcast.notes import Note
from oilcast.risk.notes import describe_origins, format_names
from oilcast.risk.valuation import Legs, MarketState
from oilcast.risk.valuation.market_data import VOLATILITY_INDEX
from oilcast.risk.var.marks import Marks, group_options
from oilcast.risk.var.model.indices import get_volatility_factor
from oilcast.risk.var.stress import StressedVar
from oilcast.simulation.factors import Models

MIN_CURVE_ROWS, CURVE_LOOKBACK_DAYS = 60, 365


def select_modelled_legs(
    legs: Legs, state: MarketState, markets: Collection[str]
) -> tuple[Legs, np.ndarray, list[Note]]:
    """The open legs of the positions that lie wholly in `markets`, and by position whether it does not."""
    legs = legs.select_open(state.date)
    lacks_model = np.array(
        [item.kind == "quote" or item.market not in markets for item in legs.underlyings], bool
    )
    is_unmodelled, notes = legs.sum_by_position(lacks_model[legs.underlying_indices]) > 0, []
    if is_unmodelled.any():
        missing = ", ".join(sorted({legs.underlyings[index].market for index in np.flatnonzero(lacks_model)}))
        names = format_names([legs.positions[index].name for index in np.flatnonzero(is_unmodelled)])
        text = f"Not measured, and in no total: {names}. The data has no spot price of {missing}."
        notes.append(Note("not_measured", missing, "warning", text))
        if not len(legs := legs.select(~is_unmodelled[legs.position_indices])):
            raise OilcastError(text)
    for basis in sorted({item.basis for item in legs.underlyings} - {""}):
        text = f"{basis} has only quotes, so its own risk is not counted. Add its history to the data."
        notes.append(Note("quoted_basis", basis, "warning", text))
    return legs, is_unmodelled, notes


def describe_settled(legs: Legs, is_settled: np.ndarray) -> list[Note]:
    names = [legs.positions[index].name for index in np.flatnonzero(is_settled)]
    text = f"These positions have settled, and carry no risk: {format_names(names)}."
    return [Note("settled", "", "info", text)] if names else []


def describe_factors(marks: Marks, models: Models) -> list[Note]:
    legs, date = marks.legs, marks.state.date
    notes = describe_origins(models, legs.markets)
    for market in legs.markets:
        history = models[market].history
        if history.frequency != "daily":
            text = f"{market} has {history.frequency} prices, scaled by the square root of time."
            notes.append(Note("coarse_prices", market, "info", text))
        if history.nowcast_errors[-1] and any(
            item[:2] in ((market, "spot"), (market, "spot_average")) for item in legs.underlyings
        ):
            text = f"VaR includes the nowcast's error in today's spot price of {market}."
            notes.append(Note("nowcast_risk", market, "info", text))
        matrix = history.forward_curve.matrix
        row_count = np.count_nonzero(matrix.dates > date - CURVE_LOOKBACK_DAYS * DAY) if matrix else 0
        if row_count < MIN_CURVE_ROWS and any(
            item.market == market and item.kind != "spot" for item in legs.underlyings
        ):
            text = (
                f"The curve of {market} has {row_count} dates in the last year, so its contracts and its "
                "basis move mostly as is typical of such a market."
            )
            notes.append(Note("curve_prior", market, "warning", text))
    for market in group_options(legs):
        if get_volatility_factor(market, marks.state).market != VOLATILITY_INDEX:
            text = f"No index gives the implied volatility of {market}, so it moves as OVX typically does."
            notes.append(Note("volatility_prior", market, "info", text))
    return notes


def describe_stress(stress: StressedVar | None, horizon: int) -> list[Note]:
    if stress is None:
        return [Note("no_stress", "", "info", f"The history is too short for a stressed {horizon}-day VaR.")]
    text = f"Stressed {horizon}-day VaR is from {stress.start} to {stress.end}."
    if stress.imputed_markets:
        text += f" Where {', '.join(stress.imputed_markets)} lacked prices or a curve, the others stand in."
    return [Note("stress_period", "", "info", text)]
