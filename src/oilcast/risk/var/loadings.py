"""How the prices that legs settle on move with spot and with each contract of the curve."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from oilcast.features.returns import compute_base
from oilcast.markets.forward_curve import ROLL_WEIGHTS
from oilcast.markets.periods import DAY, MONTH
from oilcast.risk.valuation.underlyings import group_underlyings
from oilcast.risk.var.marks import Marks
from oilcast.simulation.factors import SPOT, Factor, get_implied_ranks


class Term(NamedTuple):
    """A price that fixings depend on. Arrays broadcast over origin, underlying and fixing."""

    market: str
    indices: np.ndarray  # of the underlyings
    ranks: np.ndarray  # SPOT, or a contract's. A fraction lies between two contracts.
    weights: np.ndarray | float  # the fixing's change for a unit change in the price
    prices: np.ndarray


def iter_terms(marks: Marks, dates: np.ndarray) -> Iterator[Term]:
    """With the ranks and the basis as on `dates`, which broadcast with the fixings."""
    dates, origins = np.broadcast_to(dates, marks.fixings.dates.shape), marks.origins[:, None, None]
    for (market, kind, _), indices in group_underlyings(marks.legs.underlyings).items():
        curve, months, rank_dates = marks.curves[market], marks.months[:, indices, None], dates[:, indices]
        fixing_dates = marks.fixings.dates[:, indices]
        prices = marks.fixings.prices[:, indices] - marks.quoted_bases[:, indices, None]
        if kind == "spot":
            yield Term(market, indices, np.array(SPOT), 1.0, prices)
        elif kind == "spot_average":
            basis_weights = curve.get_basis_weights(fixing_dates - rank_dates)
            yield Term(market, indices, get_implied_ranks(curve, rank_dates, fixing_dates), 1.0, prices)
            yield Term(market, indices, np.array(SPOT), basis_weights, prices)
            yield Term(market, indices, np.array(1), -basis_weights, prices)
        elif kind == "roll":
            ranks = curve.get_ranks(rank_dates, months).clip(1)
            for offset, weight in enumerate(ROLL_WEIGHTS):
                prices = curve.price_contracts(origins, months + offset * MONTH)
                yield Term(
                    market, indices, ranks + offset, weight, prices * marks.price_factors[:, indices, None]
                )
        else:
            months = months if kind == "contract" else curve.get_nearby_months(fixing_dates)
            yield Term(market, indices, curve.get_ranks(rank_dates, months).clip(1), 1.0, prices)


def compute_loadings(
    marks: Marks, ends: np.ndarray, flat_markets: Collection[str]
) -> dict[Factor, np.ndarray]:
    """By origin and underlying, the change for a unit return of each factor, as seen on `ends`.

    It has every market's spot price, and the contracts that matter. `flat_markets` have only spot.
    """
    loadings = {Factor(market): np.zeros(marks.floors.shape) for market in marks.legs.markets}
    for market, indices, ranks, weights, prices in iter_terms(marks, ends[..., None]):
        amounts = (
            marks.fixings.weights[:, indices] * weights * compute_base(prices, marks.floors[:, indices, None])
        )
        ranks = np.broadcast_to(SPOT if market in flat_markets else ranks, amounts.shape)
        lower, rank_count = ranks.astype(int), int(ranks.max()) + 2
        cells = (np.arange(amounts[..., 0].size).reshape(*amounts.shape[:2], 1) * rank_count + lower).ravel()
        upper_amounts, size = (amounts * (ranks - lower)).ravel(), amounts[..., 0].size * rank_count
        sums = np.bincount(cells, amounts.ravel() - upper_amounts, size) + np.bincount(
            cells + 1, upper_amounts, size
        )
        sums = sums.reshape(*amounts.shape[:2], rank_count)
        for rank in np.flatnonzero(sums.any(axis=(0, 1))).tolist():
            loadings.setdefault(Factor(market, rank), np.zeros(marks.floors.shape))[:, indices] += sums[
                ..., rank
            ]
    return dict(sorted(loadings.items()))


def split_horizon(marks: Marks, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By origin and underlying, the multiples of the move up to `ends`, and of an independent such move.

    A price that fixes within the horizon is a point on a Brownian bridge: it takes its share of the whole
    move, and deviates from that. A contract that expires early therefore stops hedging the rest.
    """
    starts, ends, dates = marks.origins[:, None, None], ends[..., None], marks.fixings.dates
    horizon_days = np.maximum(np.busday_count(starts + DAY, ends + DAY), 1)
    elapsed = np.ones(dates.shape)
    is_early = (dates < ends) & (marks.fixings.weights > 0)
    early_starts = np.broadcast_to(starts, dates.shape)[is_early]
    elapsed[is_early] = np.busday_count(early_starts + DAY, dates[is_early] + DAY)
    elapsed = np.where(is_early, elapsed / horizon_days, 1)
    shares = marks.fixings.weights / np.maximum(marks.fixings.weights.sum(axis=-1, keepdims=True), 1e-300)
    means = (shares * elapsed).sum(axis=-1)
    variances = (shares * (shares + 2 * (1 - shares.cumsum(axis=-1))) * elapsed).sum(axis=-1) - means**2
    return means, np.sqrt(np.where(variances > 1e-9, variances, 0))
