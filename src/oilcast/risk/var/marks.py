"""What a book's values rest on, at one origin or at many."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.markets.forward_curve import MAX_TRADE_MONTH_DAYS, Fixings, ForwardCurve
from oilcast.markets.periods import DAY
from oilcast.risk.valuation import LegInputs, Legs, MarketState
from oilcast.risk.valuation.market_data import get_latest
from oilcast.risk.valuation.options import compute_average_variance, price_option
from oilcast.risk.valuation.state import UNDATED
from oilcast.risk.valuation.underlyings import DAYS_PER_YEAR, group_underlyings
from oilcast.simulation.factors import find_rows


@dataclass(frozen=True, eq=False)
class Marks:
    """Arrays are indexed by origin, then by underlying or by leg. Amounts are in dollars."""

    legs: Legs
    state: MarketState
    curves: Mapping[str, ForwardCurve]
    origins: np.ndarray
    # By underlying.
    months: np.ndarray
    fixings: Fixings
    floors: np.ndarray
    quoted_bases: np.ndarray  # a constant part of the prices
    price_factors: np.ndarray  # what shifts and scenarios make of the prices in `curves`
    # By leg.
    sizes: np.ndarray  # discounted quantities
    strikes: np.ndarray
    premiums: np.ndarray  # those still owed, discounted
    volatilities: np.ndarray
    result_rates: np.ndarray  # by origin: dollars per unit of the result's currency

    @classmethod
    def from_inputs(cls, legs: Legs, state: MarketState, inputs: LegInputs) -> Marks:
        forwards = inputs.forwards
        fixings = Fixings(forwards.dates, forwards.weights, forwards.prices, forwards.averages)
        return cls(
            legs,
            state,
            {market: state.get_curve(market) for market in legs.markets},
            np.array([state.date]),
            _list_months(legs, state)[None],
            Fixings(*(array[None] for array in fixings)),
            forwards.floors[None],
            forwards.quoted_bases[None],
            np.array([[state.get_shift_factor(item.market) for item in legs.underlyings]]),
            (legs.quantities * inputs.discounts)[None],
            (legs.strikes * inputs.exchange_rates)[None],
            (legs.premiums * legs.is_deferred * inputs.exchange_rates * inputs.discounts)[None],
            inputs.volatilities[None],
            np.array([inputs.result_rate]),
        )

    def select_legs(self, is_selected: np.ndarray) -> Marks:
        """As `Legs.select`."""
        used = np.unique(self.legs.underlying_indices[is_selected])
        by_underlying = {
            name: getattr(self, name)[:, used]
            for name in ("months", "floors", "quoted_bases", "price_factors")
        }
        by_leg = {
            name: getattr(self, name)[:, is_selected]
            for name in ("sizes", "strikes", "premiums", "volatilities")
        }
        fixings = Fixings(*(array[:, used] for array in self.fixings))
        return replace(self, legs=self.legs.select(is_selected), fixings=fixings, **by_underlying, **by_leg)

    def get_floating_parts(self, dates: np.ndarray) -> np.ndarray:
        """Each fixing's part of the lognormal component that remains on `dates`, by origin and underlying."""
        fixings = self.fixings
        is_unknown = fixings.dates > dates[..., None]
        return fixings.weights * is_unknown * compute_base(fixings.prices, self.floors[..., None])

    def compute_variances(self, dates: np.ndarray) -> np.ndarray:
        """By leg, the log variance of the average that remains on `dates`. 0 for a linear leg."""
        options, variances = np.flatnonzero(self.legs.option_signs), np.zeros(self.sizes.shape)
        indices = self.legs.underlying_indices[options]
        years = (self.fixings.dates - dates[..., None]) / DAY / DAYS_PER_YEAR
        variances[:, options] = compute_average_variance(
            self.get_floating_parts(dates)[:, indices], years[:, indices], self.volatilities[:, options]
        )
        return variances

    @cached_property
    def values(self) -> np.ndarray:
        """By leg: `value_legs`, in dollars and for every origin."""
        signs, indices, origins = self.legs.option_signs, self.legs.underlying_indices, self.origins[:, None]
        averages, floating = self.fixings.averages[:, indices], self.get_floating_parts(origins).sum(axis=-1)
        values, options = averages - self.strikes, np.flatnonzero(signs)
        if len(options):
            arguments = (averages, floating[:, indices], self.strikes, self.compute_variances(origins))
            values[:, options] = price_option(signs[options], *(array[:, options] for array in arguments))
        return self.sizes * values - self.premiums

    def compute_market_volatilities(self, level_factor: float = 1.0) -> np.ndarray:
        """By underlying, the term structure's volatility with its level scaled. 1 without an option."""
        weights, volatilities = self.fixings.weights, np.ones(self.floors.shape)
        years = (self.fixings.dates - self.origins[:, None, None]) / DAY / DAYS_PER_YEAR
        mean_years = (weights * years).sum(axis=-1) / np.maximum(weights.sum(axis=-1), 1e-300)
        for market, indices in group_options(self.legs).items():
            structure = self.state.get_term_structure(market, self.origins[:, None])
            structure = structure._replace(level=level_factor * structure.level)
            volatilities[:, indices] = structure.compute_volatilities(mean_years[:, indices])
        return volatilities

    def move_to(self, dates: np.ndarray, histories: Mapping[str, History]) -> Marks:
        """The same contracts on later `dates`. Discounts stay, and volatilities move with the market's."""
        fixings, floors = _list_fixings(self, self.curves, histories, dates, self.months)
        later = replace(self, origins=dates, fixings=fixings, floors=floors)
        ratios = later.compute_market_volatilities() / self.compute_market_volatilities()
        growth = _get_leg_rates(self.legs, self.state, dates) / _get_leg_rates(
            self.legs, self.state, self.origins
        )
        return replace(
            later,
            strikes=self.strikes * growth,
            premiums=self.premiums * growth,
            volatilities=self.volatilities * ratios[:, self.legs.underlying_indices],
            result_rates=_get_rates(self.state, self.state.currency, dates),
        )


def mark_past(
    today: Marks,
    histories: Mapping[str, History],
    curves: Mapping[str, ForwardCurve],
    origins: np.ndarray,
    is_rolled: bool,
) -> Marks:
    """The legs of `today` on `origins`, from the data: of the quotes, only today's bases apply.

    With `is_rolled`, each keeps its distance from the origin, and each strike its distance from its forward
    price as a fraction of that price.
    """
    legs, state, indices = today.legs, today.state, today.legs.underlying_indices
    offsets = np.zeros((len(origins), len(legs.underlyings)), "timedelta64[M]")
    for (market, kind, _), group in group_underlyings(legs.underlyings).items() if is_rolled else ():
        dates = np.r_[state.date, origins]
        first_months = dates.astype("datetime64[M]")
        if kind in ("contract", "roll"):
            first_months = curves[market].get_prompt_months(dates)
        offsets[:, group] = (first_months[1:] - first_months[0])[:, None]
    months, rates = today.months + offsets, _get_leg_rates(legs, state, origins)
    delays = (months.astype("datetime64[D]") - today.months.astype("datetime64[D]"))[:, indices]
    payment_dates = legs.payment_dates + delays
    discounts = np.where(legs.is_immediate, 1, state.compute_discounts(payment_dates, origins[:, None]))
    discounts *= is_rolled | ~(payment_dates < origins[:, None])
    fixings, floors = _list_fixings(today, curves, histories, origins, months)
    marks = replace(
        today,
        curves=curves,
        origins=origins,
        months=months,
        price_factors=np.ones(months.shape),
        sizes=legs.quantities * discounts,
        strikes=legs.strikes * rates,
        premiums=legs.premiums * legs.is_deferred * rates * discounts,
        result_rates=_get_rates(state, state.currency, origins),
        fixings=fixings,
        floors=floors,
    )
    volatilities = np.where(
        np.isnan(legs.volatilities), marks.compute_market_volatilities()[:, indices], legs.volatilities
    )
    marks = replace(marks, volatilities=volatilities * (legs.option_signs != 0))
    if not is_rolled:
        return marks
    (reference, reference_bases), (averages, bases) = (
        (item.fixings.averages[:, indices], compute_base(item.fixings.averages, item.floors)[:, indices])
        for item in (today, marks)
    )
    return replace(marks, strikes=averages + (today.strikes - reference) / reference_bases * bases)


def group_options(legs: Legs) -> dict[str, np.ndarray]:
    """For each market, the indices of the underlyings that have an option."""
    indices = np.unique(legs.underlying_indices[legs.option_signs != 0])
    markets = np.array([legs.underlyings[index].market for index in indices])
    return {market: indices[markets == market] for market in np.unique(markets).tolist()}


def _list_months(legs: Legs, state: MarketState) -> np.ndarray:
    return np.array([item.month or state.date for item in legs.underlyings], "datetime64[M]")


def _list_fixings(
    marks: Marks,
    curves: Mapping[str, ForwardCurve],
    histories: Mapping[str, History],
    origins: np.ndarray,
    months: np.ndarray,
) -> tuple[Fixings, np.ndarray]:
    """With the floors."""
    legs, bases = marks.legs, marks.quoted_bases
    is_dated = any(item.kind != "spot" for item in legs.underlyings)
    shape = (*months.shape, MAX_TRADE_MONTH_DAYS if is_dated else 1)
    dates = np.broadcast_to(origins[:, None, None], shape).copy()
    (weights, prices), (averages, floors) = np.zeros((2, *shape)), np.zeros((2, *months.shape))
    for (market, kind, _), indices in group_underlyings(legs.underlyings).items():
        history = histories[market]
        rows = find_rows(history, origins)[:, None]
        if kind == "spot" or kind == "quote":
            spot = history.prices[rows, None]
            fixings = Fixings(np.full(spot.shape, UNDATED), np.ones(spot.shape), spot, spot[..., 0])
        else:
            fixings = curves[market].list_fixings(kind, origins[:, None], months[:, indices])
        cells = (slice(None), indices, slice(fixings.dates.shape[-1]))
        dates[cells], weights[cells], prices[cells] = (
            fixings.dates,
            fixings.weights,
            np.nan_to_num(fixings.prices),
        )
        averages[:, indices], floors[:, indices] = fixings.averages, history.floors[rows]
    return Fixings(dates, weights, prices + bases[..., None], averages + bases), floors


def _get_rates(state: MarketState, currency: str, dates: np.ndarray) -> np.ndarray:
    if currency == "usd":
        return np.ones(len(dates))
    return get_latest(state.data.snapshot.get_exchange_rates(currency), dates)


def _get_leg_rates(legs: Legs, state: MarketState, dates: np.ndarray) -> np.ndarray:
    currencies, indices = np.unique(legs.currencies, return_inverse=True)
    return np.column_stack([_get_rates(state, currency, dates) for currency in currencies.tolist()])[
        :, indices
    ]
