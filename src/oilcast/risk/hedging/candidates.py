"""The trades that a policy allows, at market prices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import MONTH
from oilcast.markets.units import get_decimals
from oilcast.risk.book.position import Book, Position
from oilcast.risk.coverage import assign_exposure, convert_volume
from oilcast.risk.hedging.policy import DEFAULT_MAX_COVERAGE, MarketTerms, Policy
from oilcast.risk.valuation import Legs, MarketState, Underlying, get_inputs, split_book, value_legs

MAX_CANDIDATES = 2000
MAX_COLLATERAL_CANDIDATES = 600  # each then has a value on every date and path, about 1 MB
MAX_SOLD_STRIKE_RATIO = 2.5  # to the forward price; a collar that is free only beyond it is left out
BISECTION_COUNT = 24


@dataclass(frozen=True)
class Candidate:
    position: Position  # at size 1, which is the exposure's mean monthly volume
    exposure: str
    max_size: float
    distance: float = 0.0  # of the bought strike from the forward price, as a fraction
    cost: float = 0.0  # dollars per unit of volume, which its strike or premium includes
    forward: float = 0.0

    def create_trade(self, size: float) -> Position:
        """Rounded to seven digits, which removes the solver's noise."""
        return replace(self.position, quantity=float(f"{size * self.position.quantity:.7g}"))


def select_tradable(coverage: pd.DataFrame, policy: Policy, state: MarketState) -> pd.DataFrame:
    """The rows of `coverage` that can be traded, with their `tenor`. The running month is not one."""
    months = coverage["month"].to_numpy().astype("datetime64[M]")
    tenors = ((months - state.date.astype("datetime64[M]")) / MONTH).astype(int)
    is_reached = np.array([tenor > 0 and bool(policy.find_band(tenor)) for tenor in tenors.tolist()], bool)
    return coverage.assign(tenor=tenors)[is_reached & (coverage["exposure"] != 0)]


def list_candidates(
    tradable: pd.DataFrame, markets: Sequence[str], policy: Policy, state: MarketState
) -> list[Candidate]:
    exposures, candidates = sorted(set(tradable["market"])), []
    for market in markets:
        if (exposure := assign_exposure(market, exposures, state)) not in exposures:
            raise OilcastError(
                f"hedge={market!r} does not move with any physical position ({', '.join(exposures)}), so it "
                "cannot hedge one."
            )
        rows = tradable[tradable["market"] == exposure]
        # Gas settles on a contract that expires before its month begins.
        underlyings = [
            Underlying(market, state.get_swap_kind(market), np.datetime64(m)) for m in rows["month"]
        ]
        is_open = state.price_underlyings(underlyings).unknown_fractions > 0
        candidates += _iter_candidates(rows[is_open], exposure, market, policy, state)
    max_count = MAX_CANDIDATES if policy.max_collateral is None else MAX_COLLATERAL_CANDIDATES
    if len(candidates) > max_count:
        raise OilcastError(
            f"The policy allows {len(candidates):,} different trades; the limit is {max_count:,}. Use "
            "period: quarter, or fewer markets, instruments or strikes."
        )
    if not candidates or not (candidates := price_candidates(candidates, policy, state)):
        raise OilcastError(
            f"instruments={list(policy.instruments)} cannot hedge this book. A purchase needs a swap or a "
            "call, a sale a swap or a put, and a collar a strike above 0."
        )
    return candidates


def _iter_candidates(
    rows: pd.DataFrame, exposure: str, market: str, policy: Policy, state: MarketState
) -> Iterator[Candidate]:
    unit = (state.get_unit(market) or "").removeprefix("usd/")
    months, volumes = rows["month"].to_numpy().astype("datetime64[M]"), rows["exposure"].to_numpy()
    period_length = 3 if policy.period == "quarter" else 1

    def get_strip(index: int) -> tuple[int, int, bool]:
        """Equal for consecutive months of one period, whose exposures have one sign."""
        number = int(months[index].astype(int))
        return number // period_length, number - index, volumes[index] > 0

    for (_, _, is_sale), group in groupby(range(len(rows)), get_strip):
        strip = rows.iloc[(indices := list(group))]
        quantity = -float(volumes[indices].mean()) * convert_volume(exposure, market, state)
        swap = Position(0, "", market, "swap", quantity, unit, months[indices[0]], months[indices[-1]])
        swap = replace(swap, counterparty=policy.counterparty)
        bands = [band for tenor in strip["tenor"] if (band := policy.find_band(tenor))]
        max_coverage = min(DEFAULT_MAX_COVERAGE if band.max is None else band.max for band in bands)
        max_size = max(max_coverage, 1) - min(strip["coverage"].min(), 0)
        if "swap" in policy.instruments:
            yield Candidate(swap, exposure, max_size)
            # Hedges that are already above the limit, or above the exposure, may be reversed.
            if (excess := strip["coverage"].max() - min(max_coverage, 1)) > 1e-6:
                size = excess * np.abs(volumes[indices]).max() / np.abs(volumes[indices]).mean()
                yield Candidate(replace(swap, quantity=-quantity), exposure, size)
        option = replace(swap, instrument="put" if is_sale else "call", quantity=abs(quantity))
        for distance in dict.fromkeys(policy.strikes):
            if option.instrument in policy.instruments:
                yield Candidate(option, exposure, max_size, distance)
            if "collar" in policy.instruments and distance:  # at the money, a free collar is a swap
                yield Candidate(replace(swap, instrument="collar"), exposure, max_size, distance)


def price_candidates(candidates: Sequence[Candidate], policy: Policy, state: MarketState) -> list[Candidate]:
    """Sets strikes and premiums. A swap and a collar are then worth nothing, and an option its premium,
    except for the policy's costs.
    """
    swaps = split_candidates([replace(c.position, instrument="swap", strike=0) for c in candidates], state)
    inputs = get_inputs(swaps, state)
    volumes = swaps.sum_by_position(np.abs(swaps.quantities))
    annuities = swaps.sum_by_position(swaps.quantities * inputs.discounts)
    forwards = swaps.sum_by_position(value_legs(swaps, inputs).value) * inputs.result_rate / annuities
    struck = [
        _set_strikes(candidate, float(forward), policy, state)
        for candidate, forward in zip(candidates, forwards, strict=True)
    ]
    legs = split_candidates([candidate.position for candidate in struck], state)
    costs, flat_inputs = np.array([candidate.cost for candidate in struck]), get_inputs(legs, state)

    def compute_prices(strikes: np.ndarray) -> np.ndarray:
        """What a unit of each candidate costs, in dollars."""
        trial = replace(legs, strikes=strikes)
        inputs = get_inputs(trial, state) if state.quotes.quotes else flat_inputs  # only quotes have a skew
        return legs.sum_by_position(value_legs(trial, inputs).value) * inputs.result_rate / volumes + costs

    # A collar's price rises as its sold strike moves out of the money.
    is_sold = (legs.option_signs != 0) & (legs.quantities < 0)
    directions = np.array([-np.sign(candidate.position.quantity) for candidate in struck])
    bounds = np.array([np.zeros(len(struck)), np.full(len(struck), np.log(MAX_SOLD_STRIKE_RATIO))])
    bounds[0] -= np.log1p([candidate.distance for candidate in struck]) / 2
    sold_strikes, prices = forwards, compute_prices(legs.strikes)
    for _ in range(BISECTION_COUNT if is_sold.any() else 0):
        middles = bounds.mean(axis=0)
        sold_strikes = forwards * np.exp(directions * middles)
        prices = compute_prices(np.where(is_sold, sold_strikes[legs.position_indices], legs.strikes))
        bounds[(prices > 0).astype(int), np.arange(len(struck))] = middles
    priced = []
    for candidate, price, strike in zip(struck, prices.tolist(), sold_strikes.tolist(), strict=True):
        position, decimals = candidate.position, get_decimals(state.get_unit(candidate.position.market))
        if position.instrument == "collar":
            if abs(price) > 1e-5 * abs(candidate.forward):
                continue
            column = "floor" if position.quantity > 0 else "ceiling"
            position = replace(position, **{column: round(strike, decimals)})
        elif position.instrument != "swap":
            position = replace(position, premium=max(round(price, decimals + 1), 10.0 ** -(decimals + 1)))
        priced.append(replace(candidate, position=position))
    return priced


def _set_strikes(candidate: Candidate, forward: float, policy: Policy, state: MarketState) -> Candidate:
    """A collar's sold strike starts at the forward price."""
    position = candidate.position
    terms, decimals = (
        policy.markets.get(position.market, MarketTerms()),
        get_decimals(state.get_unit(position.market)),
    )
    direction = -1 if position.instrument == "put" or position.quantity < 0 else 1
    offset = terms.cost if position.instrument == "swap" else candidate.distance * abs(forward)
    strike = round(forward + direction * offset, decimals)
    months = str(position.start) if position.start == position.end else f"{position.start} to {position.end}"
    position = replace(position, name=f"{position.market} {position.instrument} {months}", strike=strike)
    cost = terms.cost if position.instrument == "swap" else terms.option_cost
    if position.instrument == "collar":
        floor, ceiling = sorted((strike, forward))
        position, cost = replace(position, strike=None, floor=floor, ceiling=ceiling), 2 * cost
    return replace(candidate, position=position, cost=cost, forward=forward)


def split_candidates(positions: Sequence[Position], state: MarketState) -> Legs:
    """With the position indices of `positions`, all of which must have prices."""
    legs = split_book(Book(tuple(positions), "The proposed trades"), state, include_later_trades=True)
    if legs.unvalued:
        position, reason = legs.unvalued[0]
        raise OilcastError(f"hedge={position.market!r} cannot be priced: {reason}")
    return legs
