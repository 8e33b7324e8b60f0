"""Average-price options: Black's formula on a lognormal with the average's first two moments."""

from typing import NamedTuple

import numpy as np


class Black(NamedTuple):
    """An undiscounted value, and its derivatives by the average and by the log variance."""

    value: np.ndarray
    delta: np.ndarray
    gamma: np.ndarray
    variance_slope: np.ndarray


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
    near or below zero a displacement. The arguments broadcast.
    """
    return _evaluate_black(sign, average, floating, strike, variance)[0]


def compute_black(
    sign: np.ndarray, average: np.ndarray, floating: np.ndarray, strike: np.ndarray, variance: np.ndarray
) -> Black:
    """`price_option` with its derivatives."""
    value, probability, d1, is_uncertain = _evaluate_black(sign, average, floating, strike, variance)
    delta = sign * np.where(is_uncertain, probability, value > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        gamma = np.where(is_uncertain, np.exp(-(d1**2) / 2) / np.sqrt(2 * np.pi * variance) / floating, 0)
    return Black(value, delta, gamma, gamma * floating**2 / 2)


def _evaluate_black(
    sign: np.ndarray, average: np.ndarray, floating: np.ndarray, strike: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The value, N(sign * d1), d1, and whether the payoff is uncertain."""
    from scipy.special import ndtr

    effective_strike, deviation = strike - average + floating, np.sqrt(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        d1 = np.log(floating / effective_strike) / deviation + deviation / 2
        probability = ndtr(sign * d1)
        value = sign * (floating * probability - effective_strike * ndtr(sign * (d1 - deviation)))
    is_uncertain = (floating > 0) & (effective_strike > 0) & (variance != 0)
    return (
        np.where(is_uncertain, value, np.maximum(sign * (average - strike), 0)),
        probability,
        d1,
        is_uncertain,
    )
