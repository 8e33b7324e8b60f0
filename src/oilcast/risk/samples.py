"""Sampled prices: the one type that the budget, the optimiser and collateral share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oilcast.features.returns import compute_base
from oilcast.markets.forward_curve import ROLL_WEIGHTS
from oilcast.markets.periods import to_days
from oilcast.risk.valuation import Legs, MarketState, compute_cash_flows
from oilcast.risk.valuation.market_data import get_latest
from oilcast.risk.valuation.underlyings import (
    ForwardPrices,
    Underlying,
    UnderlyingKind,
    group_underlyings,
    list_weekdays,
)
from oilcast.simulation.factors import Factor, compute_rank_weights, compute_spot_weights
from oilcast.simulation.market_samples import MarketSamples, interpolate_dates

MAX_KNOTS = 512  # a payoff with more strikes than this is interpolated between some of them


@dataclass(frozen=True, eq=False)
class PriceSamples:
    """Paths around the forward prices of `state`. The last axis of each array runs over paths."""

    state: MarketState
    dates: np.ndarray
    path_count: int
    markets: Mapping[str, MarketSamples]
    returns: Mapping[str, Mapping[int, np.ndarray]]  # from the forward price, by market, rank and date
    exchange_ratios: Mapping[str, np.ndarray]  # to today's rate, by currency and date
    uses_model_mean: bool = False
    proxies: Mapping[str, str] = field(default_factory=dict)  # whose moves a market with no model takes

    def sample_settlements(self, underlyings: Sequence[Underlying]) -> np.ndarray:
        """By underlying. A finished month has its observed average on every path."""
        forwards = self.state.price_underlyings(underlyings)
        prices = forwards.averages[:, None] + self.sample_changes(underlyings, forwards, len(self.dates) - 1)
        for (market, kind, _), indices in group_underlyings(underlyings).items():
            samples = self.markets.get(self.proxies.get(market, market))
            if samples is None or kind not in ("spot_average", "futures_average", "quote"):
                continue
            for index in indices:
                rows = np.flatnonzero(samples.months == underlyings[index].month)
                # The known days of a spot average can be nowcasts, whose error no settlement has.
                if len(rows) and (kind == "spot_average" or forwards.unknown_fractions[index] > 1 - 1e-9):
                    if self.uses_model_mean and kind == "spot_average":
                        prices[index] += samples.month_drifts[rows[0]]
                    base = compute_base(
                        prices[index].mean() - forwards.quoted_bases[index], forwards.floors[index]
                    )
                    prices[index] += base * samples.month_residuals[rows[0]]
        return prices

    def sample_changes(
        self,
        underlyings: Sequence[Underlying],
        forwards: ForwardPrices,
        step: int,
        path_count: int | None = None,
    ) -> np.ndarray:
        """How each forward settlement price has changed by `dates[step]`, on the first `path_count` paths."""
        changes = np.zeros((len(underlyings), path_count or self.path_count), np.float32)
        for (market, kind, _), indices in group_underlyings(underlyings).items():
            if (market := self.proxies.get(market, market)) not in self.returns:
                continue
            samples, dates = self.markets[market], forwards.dates[indices]
            prices = forwards.prices[indices] - forwards.quoted_bases[indices, None]
            if kind == "roll":  # its own price is a spread
                prices = np.interp(dates.astype(int), self.dates.astype(int), samples.forwards)
            exposures = forwards.weights[indices] * compute_base(prices, forwards.floors[indices, None])
            seen_dates = np.minimum(dates, self.dates[step])
            weights = self._compute_factor_weights(market, kind, seen_dates, dates)
            for returns, factor_weights in zip(self.returns[market].values(), weights, strict=True):
                if factor_weights.any():
                    grid_weights = interpolate_dates(self.dates, seen_dates, exposures * factor_weights)
                    is_used = grid_weights.any(axis=0)
                    changes[indices] += (
                        grid_weights[:, is_used].astype(np.float32) @ returns[is_used, :path_count]
                    )
        return changes

    def sample_exchange_rates(self, currency: str, months: np.ndarray) -> np.ndarray:
        """Dollars per unit of `currency`, averaged over each month."""
        if currency == "usd":
            return np.ones((len(months), 1))
        dates, weights = list_weekdays(months)
        is_known = dates <= self.state.date
        rates = self.state.data.snapshot.get_exchange_rates(currency)
        known = (weights * is_known * get_latest(rates, dates.clip(to_days(rates.index)[0]))).sum(axis=1)
        ratios = interpolate_dates(self.dates, dates, weights * ~is_known) @ self.exchange_ratios[currency]
        return known[:, None] + self.state.get_exchange_rate(currency) * ratios

    def sample_cash_flows(self, legs: Legs, groups: np.ndarray, group_count: int) -> np.ndarray:
        """In the result's currency, summed by each leg's group."""
        flows = np.zeros((group_count, self.path_count))
        if not len(legs):
            return flows
        prices = self.sample_settlements(legs.underlyings)
        months, month_indices = np.unique(legs.payment_dates.astype("datetime64[M]"), return_inverse=True)
        currencies, currency_indices = np.unique(legs.currencies, return_inverse=True)
        rates = {
            name: self.sample_exchange_rates(name, months) for name in {*currencies, self.state.currency}
        }
        keys = np.array([groups, legs.underlying_indices, month_indices, currency_indices])
        order = np.lexsort(keys)
        for indices in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
            group, underlying_index, month_index, currency_index = keys[:, indices[0]]
            currency = str(currencies[currency_index])
            rate = rates[currency][month_index]
            payoffs = _interpolate_payoff(legs.select(indices), prices[underlying_index] / rate, currency)
            flows[group] += payoffs * (rate / rates[self.state.currency][month_index])
        return flows

    def _compute_factor_weights(
        self, market: str, kind: UnderlyingKind, seen_dates: np.ndarray, dates: np.ndarray
    ) -> np.ndarray:
        """By factor first: how the forward price of each fixing on `dates` moves, as seen on `seen_dates`."""
        curve, factors = self.markets[market].curve, [Factor(market, rank) for rank in self.returns[market]]
        if kind == "spot_average":
            return np.moveaxis(
                compute_spot_weights(factors, self.markets[market].history, seen_dates, dates), -1, 0
            )
        ranks = curve.get_ranks(seen_dates, curve.get_prompt_months(dates))
        terms = enumerate(ROLL_WEIGHTS if kind == "roll" else [1])
        weights = sum(
            weight * compute_rank_weights(factors, market, ranks + offset) for offset, weight in terms
        )
        return np.moveaxis(np.asarray(weights), -1, 0)


def _interpolate_payoff(legs: Legs, prices: np.ndarray, currency: str) -> np.ndarray:
    """The sum of legs on one underlying is linear between their strikes, so only those need evaluating."""
    strikes = np.unique(legs.strikes[legs.option_signs != 0])
    knots = np.union1d(strikes[:: 1 + len(strikes) // MAX_KNOTS], [prices.min(), prices.max()])
    return np.interp(prices, knots, compute_cash_flows(legs, knots[None], {currency: 1.0}).sum(axis=0))
