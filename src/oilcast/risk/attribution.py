"""The change in a book's value between two states, split by cause."""

from dataclasses import replace

import numpy as np

from oilcast.markets.periods import DAY
from oilcast.risk.valuation import LegInputs, Legs, MarketState, value_legs
from oilcast.risk.valuation.pricing import advance_inputs
from oilcast.risk.valuation.underlyings import group_underlyings

MARKET_CAUSES = ("price_level", "curve_shape", "basis", "time", "interest_rate", "volatility", "currency")
# The level is that of the first contract with this long to run, since an expiring one can be squeezed.
MIN_LEVEL_DAYS = 7


def attribute_change(
    legs: Legs, before: MarketState, after: MarketState, inputs: LegInputs, final: LegInputs
) -> dict[str, np.ndarray]:
    """By leg: MARKET_CAUSES and `settlements`, for legs that are open on the date of `before`.

    `inputs` and `final` are those of the two states. Each cause is the effect of revaluing with one more part
    of `final`, in the order of MARKET_CAUSES.
    """
    forwards = inputs.forwards
    levels, curve_changes = _compute_curve_changes(legs, forwards.unknown_fractions, before, after)
    is_paid = final.discounts == 0

    def move_averages(changes: np.ndarray) -> LegInputs:
        steps = changes / np.where(forwards.unknown_fractions > 0, forwards.unknown_fractions, np.inf)
        moved = replace(forwards.move_prices(steps[:, None]), averages=forwards.averages + changes)
        return replace(inputs, forwards=moved)

    steps = [
        inputs,
        *map(move_averages, (levels, curve_changes, final.forwards.averages - forwards.averages)),
    ]
    steps.append(advance_inputs(legs, steps[-1], before, after.date))
    steps.append(replace(steps[-1], discounts=np.where(is_paid, steps[-1].discounts, final.discounts)))
    steps.append(replace(steps[-1], volatilities=final.volatilities))
    steps.append(replace(steps[-1], exchange_rates=final.exchange_rates, result_rate=final.result_rate))
    values = np.array([value_legs(legs, step).value for step in steps])
    causes = dict(zip(MARKET_CAUSES, np.diff(values, axis=0), strict=True))
    # The whole price of a crack or a basis swap is a basis.
    is_difference = np.array([len(position.markets) > 1 for position in legs.positions], bool)
    for name in ("price_level", "curve_shape"):
        moved = np.where(is_difference[legs.position_indices], causes[name], 0)
        causes[name], causes["basis"] = causes[name] - moved, causes["basis"] + moved
    return causes | {"settlements": np.where(is_paid, -values[-1], 0)}


def _compute_curve_changes(
    legs: Legs, unknown_fractions: np.ndarray, before: MarketState, after: MarketState
) -> tuple[np.ndarray, np.ndarray]:
    """By underlying, the change that a parallel move explains, and the change that all futures explain."""
    levels, changes = np.zeros((2, len(legs.underlyings)))
    origins = np.array([[before.date], [after.date]])
    for (market, kind, _), indices in group_underlyings(legs.underlyings).items():
        underlyings = [legs.underlyings[index] for index in indices]
        if kind == "quote":
            first, last = (state.price_underlyings(underlyings).averages for state in (before, after))
            levels[indices] = changes[indices] = last - first
            continue
        curve = before.get_curve(market)
        scales = curve.get_scales(origins)
        weights = scales[0] / scales * [[-1], [1]]  # a change in the scale is a change in the basis
        month = curve.get_prompt_months(origins[1] + MIN_LEVEL_DAYS * DAY)
        level = 0 if kind == "roll" else (weights * curve.price_contracts(origins, month)).sum()
        levels[indices] = changes[indices] = level * unknown_fractions[indices]
        if kind == "spot":
            continue
        months = np.array([underlying.month for underlying in underlyings])
        fixings = curve.list_fixings("futures_average" if kind == "spot_average" else kind, origins, months)
        futures_fractions = fixings.weights[0].sum(axis=-1)
        ratios = unknown_fractions[indices] / np.where(futures_fractions > 0, futures_fractions, np.inf)
        changes[indices] = ratios * (weights * fixings.averages).sum(axis=0)
    return levels, changes
