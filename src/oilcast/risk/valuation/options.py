"""Average-price options: Black's formula on a lognormal with the average's first two moments."""

import numpy as np

from oilcast.forecasting.normal import compute_normal_cdf


def compute_average_variance(weights: np.ndarray, years: np.ndarray, volatility: np.ndarray) -> np.ndarray:
    """The log variance of a weighted sum of fixings (Turnbull and Wakeman).

    The last axis of `weights` and `years` runs over the fixings in time order; `volatility` lacks that axis.
    """
    shares = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    later_shares = shares.sum(axis=-1, keepdims=True) - shares.cumsum(axis=-1)
    growth = np.expm1(volatility[..., None] ** 2 * np.maximum(years, 0))
    return np.log1p((shares * (shares + 2 * later_shares) * growth).sum(axis=-1))


def price_option(
    sign: np.ndarray, average: np.ndarray, floating: np.ndarray, strike: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """The undiscounted value of a call (`sign` 1) or a put (-1) on an average with the mean `average`.

    `floating` is the mean of its lognormal part. The rest is constant: the known fixings, and for a price
    near or below zero a displacement.
    """
    effective_strike = strike - average + floating
    deviation = np.sqrt(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        d1 = np.log(floating / effective_strike) / deviation + deviation / 2
        delta, exercise_probability = (compute_normal_cdf(sign * score) for score in (d1, d1 - deviation))
        value = sign * (floating * delta - effective_strike * exercise_probability)
    is_uncertain = (floating > 0) & (effective_strike > 0) & (deviation > 0)
    return np.where(is_uncertain, value, np.maximum(sign * (average - strike), 0))
