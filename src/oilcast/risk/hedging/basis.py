"""How an exposure follows its hedge markets, for the optimiser's objective.

Each market's forecast is fitted alone, so two markets' tails differ by noise, which an optimiser would trade
on. Here an exposure is a linear function of its hedges, fitted on past errors of the forward curves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, override

import numpy as np

from oilcast.markets.periods import DAY, MONTH
from oilcast.risk.coverage import convert_volume
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import MarketState, Underlying

HISTORY_YEARS, HORIZON_MONTHS = 20, 12
PRIOR_YEARS = 1  # the weight of an equal volume on the closest market


class BasisFit(NamedTuple):
    ratios: dict[str, float]  # by hedge market: its quantity for one unit of the exposure
    residual_fraction: float  # the unexplained deviation, over the explained one


def fit_basis(exposure: str, markets: Sequence[str], state: MarketState) -> BasisFit | None:
    """None without a year of common history. Several markets share the hedge only if BIC prefers that."""
    from scipy.optimize import nnls

    month = state.date.astype("datetime64[M]")
    first_months = month - (HORIZON_MONTHS + np.arange(12 * HISTORY_YEARS)[:, None]) * MONTH
    origins, months = (
        first_months.astype("datetime64[D]") - DAY,
        first_months + np.arange(HORIZON_MONTHS) * MONTH,
    )
    series, conversions = [], [convert_volume(exposure, market, state) for market in markets]
    for market, settlement in [(exposure, "spot"), *((market, None) for market in markets)]:
        kind = state.get_swap_kind(market, settlement)
        assert kind != "spot" and kind != "quote"
        series.append(
            [
                state.get_curve(market).price_months(kind, dates, months)
                for dates in (origins, np.array(state.date))
            ]
        )
    forwards, outcomes = np.swapaxes(series, 0, 1)
    levels = np.maximum(
        np.abs(forwards[0]).mean(axis=1, keepdims=True), state.get_market(exposure).get_floors(origins)
    )
    errors = ((outcomes - forwards) / levels).reshape(len(series), -1).T * [1, *conversions]
    errors = errors[np.isfinite(errors).all(axis=1)]
    if (year_count := len(errors) / (12 * HORIZON_MONTHS)) < 1:
        return None
    target, predictors = errors[:, 0], errors[:, 1:]
    singles = [nnls(predictors[:, [index]], target) for index in range(len(markets))]
    best = int(np.argmin([norm for _, norm in singles]))
    prior, (ratios, norm) = np.eye(len(markets))[best], nnls(predictors, target)
    if singles[best][1] ** (2 * year_count) <= norm ** (2 * year_count) * max(year_count, np.e**2):
        ratios = singles[best][0] * prior
    ratios = (year_count * ratios + PRIOR_YEARS * prior) / (year_count + PRIOR_YEARS)
    fraction = np.linalg.norm(target - predictors @ ratios) / max(np.linalg.norm(predictors @ ratios), 1e-12)
    return BasisFit(dict(zip(markets, (ratios * conversions).tolist(), strict=True)), float(fraction))


@dataclass(frozen=True, eq=False)
class FittedSamples(PriceSamples):
    """Each fitted exposure keeps its mean. Its changes are its hedges', plus an independent residual."""

    fits: Mapping[str, BasisFit] = field(default_factory=dict)

    @classmethod
    def from_samples(cls, samples: PriceSamples, hedge_markets: Mapping[str, Sequence[str]]) -> FittedSamples:
        """`hedge_markets` is by exposure. One that swaps settle on exactly needs no fit."""
        state, fits = samples.state, {}
        for exposure, markets in hedge_markets.items():
            is_exact = exposure in markets and state.get_swap_kind(exposure) == "spot_average"
            if not is_exact and exposure in samples.markets and (fit := fit_basis(exposure, markets, state)):
                fits[exposure] = fit
        return cls(**{item.name: getattr(samples, item.name) for item in fields(samples)}, fits=fits)

    @override
    def sample_settlements(self, underlyings: Sequence[Underlying]) -> np.ndarray:
        prices = super().sample_settlements(underlyings)
        for exposure, fit in self.fits.items():
            indices = [i for i, item in enumerate(underlyings) if item[:2] == (exposure, "spot_average")]
            changes = np.zeros((len(indices), self.path_count))
            for market, ratio in fit.ratios.items():
                kind = self.state.get_swap_kind(market)
                hedges = super().sample_settlements(
                    [Underlying(market, kind, underlyings[i].month) for i in indices]
                )
                changes += ratio * np.nan_to_num(hedges - hedges.mean(axis=1, keepdims=True))
            # The difference of two other paths is symmetric, and independent of this one.
            residuals = (
                (np.roll(changes, 1, axis=1) - np.roll(changes, 2, axis=1)) * fit.residual_fraction / 2**0.5
            )
            prices[indices] = prices[indices].mean(axis=1, keepdims=True) + changes + residuals
        return prices
