"""Which physical volume each hedge covers, and how much of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import MONTH
from oilcast.markets.units import convert_quantity
from oilcast.results import Column, Table
from oilcast.risk.valuation import Legs, MarketState, get_inputs, value_legs

MIN_CORRELATION = 0.5  # of monthly changes; a hedge that tracks no exposure this closely covers none
CORRELATION_MONTHS = 120
COVERAGE_COLUMNS = ["month", "market", "unit", "exposure", "hedged", "coverage"]


@dataclass(frozen=True, eq=False)
class LegVolumes:
    """By leg."""

    is_physical: np.ndarray
    markets: np.ndarray  # whose price the leg settles on
    exposure_markets: np.ndarray  # whose physical volume it counts towards
    months: np.ndarray  # whose prices it covers
    volumes: np.ndarray  # not yet priced, in the unit of the exposure's market
    deltas: np.ndarray  # the same, with an option counted by its delta


def find_physical(legs: Legs) -> np.ndarray:
    return np.array([p.instrument == "physical" for p in legs.positions], bool)[legs.position_indices]


def split_inventory_hedges(legs: Legs, state: MarketState) -> tuple[Legs, Legs]:
    """The legs without, and with only, the part of each open future that offsets inventory.

    Inventory takes its own market's futures first, and then those of markets that track it.
    """
    inventories: dict[str, float] = {}
    for position in legs.positions:
        if position.instrument == "spot" and state.has_market(market := position.market):
            quantity = convert_quantity(position.quantity, position.unit, state.get_unit(market), market)
            inventories[market] = inventories.get(market, 0) + quantity
    is_future, remaining = legs.is_margined & (legs.payment_dates > state.date), legs.quantities.copy()
    markets = legs.leg_markets
    names = np.unique(markets[is_future]).tolist() if inventories else []
    for name in sorted(names, key=lambda name: name not in inventories):
        if inventory := inventories.get(owner := assign_exposure(name, sorted(inventories), state)):
            is_own, conversion = is_future & (markets == name), convert_volume(name, owner, state)
            # Only the net position counts, since a calendar spread hedges no inventory.
            matched = np.clip(-remaining[is_own].sum() * conversion / inventory, 0, 1) * inventory
            is_opposite = is_own & (remaining * inventory < 0)
            if matched:
                remaining[is_opposite] *= 1 + matched / conversion / remaining[is_opposite].sum()
                inventories[owner] -= matched
    matched_legs = replace(legs, quantities=legs.quantities - remaining, premiums=0 * legs.premiums)
    return replace(legs, quantities=remaining), matched_legs.select(matched_legs.quantities != 0)


def measure_volumes(legs: Legs, state: MarketState, exposures: Iterable[str] | None = None) -> LegVolumes:
    """`legs` holds no inventory. `exposures` are by default the markets of its physical legs."""
    legs = split_inventory_hedges(legs, state)[0]
    is_physical, indices = find_physical(legs), legs.underlying_indices
    names, market_indices = np.unique([item.market for item in legs.underlyings], return_inverse=True)
    market_indices = market_indices[indices]
    exposures = sorted(set(names[market_indices[is_physical]].tolist()) if exposures is None else exposures)
    assigned = [assign_exposure(name, exposures, state) for name in names.tolist()]
    conversions = np.array(
        [convert_volume(*pair, state) for pair in zip(names.tolist(), assigned, strict=True)]
    )
    # A roll is a spread between contracts, and covers no volume.
    is_outright = np.array([item.kind != "roll" for item in legs.underlyings], bool)[indices]
    factors = conversions[market_indices] * is_outright
    inputs = get_inputs(legs, state)
    deltas = value_legs(legs, replace(inputs, discounts=np.ones(len(legs)))).delta
    fractions = inputs.forwards.unknown_fractions[indices]
    # An oil future covers the days before its expiry, and a gas future its delivery month.
    follows_expiry = np.array([state.get_swap_kind(name) != "contract" for name in names.tolist()], bool)
    is_expiry = legs.is_margined & follows_expiry[market_indices]
    return LegVolumes(
        is_physical,
        names[market_indices],
        np.array(assigned)[market_indices],
        np.where(is_expiry, legs.payment_dates.astype("datetime64[M]"), legs.months),
        legs.quantities * fractions * factors,
        np.where(fractions > 0, deltas, 0) * factors,
    )


def assign_exposure(market: str, exposures: list[str], state: MarketState) -> str:
    """`market` if it is an exposure, else the exposure that it tracks best, else `market`."""
    if market in exposures:
        return market
    correlations = {name: correlate_markets(market, name, state) for name in exposures}
    best = max(correlations, key=correlations.__getitem__, default=None)
    return best if best and correlations[best] >= MIN_CORRELATION else market


def correlate_markets(market: str, other: str, state: MarketState) -> float:
    """Of the ranks of changes in monthly averages, which any frequency has. 0 without a year of them."""
    if not (state.has_market(market) and state.has_market(other)):
        return 0.0
    changes = pd.DataFrame({name: _average_months(name, state) for name in (market, other)}).diff()
    return float(np.nan_to_num(changes.corr("spearman", min_periods=12).to_numpy()[0, -1]))


def _average_months(market: str, state: MarketState) -> np.ndarray:
    """Spot's average in each of the CORRELATION_MONTHS before the state's month; NaN without a price."""
    curve = state.get_curve(market)
    dates = curve.dates if len(curve.dates) else state.get_market(market).dates
    prices = curve.prices if len(curve.dates) else curve.price_spot(dates, dates)
    months = state.date.astype("datetime64[M]") + np.arange(-CORRELATION_MONTHS, 1) * MONTH
    bounds = np.searchsorted(dates, months.astype("datetime64[D]"))
    counts = np.diff(bounds)
    return np.diff(np.r_[0, prices.cumsum()][bounds]) / np.where(counts > 0, counts, np.nan)


def convert_volume(market: str, target_market: str, state: MarketState) -> float:
    """The quantity in the unit of `target_market` that has the volume of one unit of `market`."""
    unit, target_unit = state.get_unit(market) or "", state.get_unit(target_market)
    if unit == target_unit:
        return 1.0
    try:
        barrels = convert_quantity(1.0, unit.removeprefix("usd/"), "usd/bbl", market)
        return convert_quantity(barrels, "bbl", target_unit, target_market)
    except OilcastError:
        return 1.0  # a ratio is then between the two markets' own units


def tabulate_coverage(volumes: LegVolumes, state: MarketState) -> pd.DataFrame:
    """A row for each market and month with an open volume. `coverage` is empty without an exposure."""
    columns = {
        "market": volumes.exposure_markets,
        "month": volumes.months.astype(int),
        "exposure": np.where(volumes.is_physical, volumes.deltas, 0),
        "hedged": np.where(volumes.is_physical, 0, volumes.deltas),
    }
    table = (
        pd.DataFrame(columns)[np.abs(volumes.volumes) > 1e-9].groupby(["market", "month"]).sum().reset_index()
    )
    exposures, hedged = (table[name].to_numpy().round(6) + 0.0 for name in ("exposure", "hedged"))
    return table.assign(
        month=table["month"].to_numpy().astype("datetime64[M]").astype(str),
        unit=[(state.get_unit(market) or "").removeprefix("usd/") for market in table["market"]],
        exposure=exposures,
        hedged=hedged,
        coverage=-hedged / np.where(exposures == 0, np.nan, exposures) + 0.0,
    )[COVERAGE_COLUMNS]


def describe_coverage(rows: pd.DataFrame) -> Table:
    """A result that compares two books adds the column `coverage_before`."""
    columns = [
        *(Column(name, name) for name in ("month", "market", "unit")),
        Column("exposure", "physical", "quantity"),
        Column("hedged", "hedges", "quantity"),
        *([Column("coverage_before", "coverage before", "percent")] if "coverage_before" in rows else []),
        Column("coverage", "coverage", "percent"),
    ]
    caption = "Volumes whose price is not yet known. An option counts by its delta."
    return Table("coverage", "Coverage", rows, columns, caption)
