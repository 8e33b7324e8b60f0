"""Average-price options: Black's formula on a lognormal with the average's first two moments."""

import math
from typing import NamedTuple

import numpy as np

TINY = 1e-30  # a price or variance that is zero for the formula, and positive in single precision
MIN_SCIPY_SIZE = 10_000  # fewer prices do not repay the 0.3 s of its import
# Abramowitz and Stegun, 26.2.17: the normal tail as the density times a polynomial, within 7.5e-8.
TAIL_SCALE = 0.2316419
TAIL_COEFFICIENTS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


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
    value, probability, d1 = _evaluate_black(sign, average, floating, strike, variance)
    is_uncertain = (floating > 0) & (strike - average + floating > 0) & (variance != 0)
    delta = sign * np.where(is_uncertain, probability, value > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        gamma = np.where(is_uncertain, np.exp(-(d1**2) / 2) / np.sqrt(2 * np.pi * variance) / floating, 0)
    return Black(value, delta, gamma, gamma * floating**2 / 2)


def _evaluate_black(
    sign: np.ndarray, average: np.ndarray, floating: np.ndarray, strike: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, N(sign * d1) and d1. A payoff that is certain has its intrinsic value."""
    effective_strike, deviation = strike - average + floating, np.sqrt(np.maximum(variance, TINY))
    d1 = np.log(np.maximum(floating, TINY) / np.maximum(effective_strike, TINY)) / deviation + deviation / 2
    probability = _compute_normal_cdf(sign * d1)
    value = sign * (floating * probability - effective_strike * _compute_normal_cdf(sign * (d1 - deviation)))
    return np.maximum(value, np.maximum(sign * (average - strike), 0)), probability, d1


def _compute_normal_cdf(values: np.ndarray) -> np.ndarray:
    """To the precision of `values`. For simulated prices, in single precision, SciPy is 6 times slower."""
    if values.dtype != np.float32 and values.size < MIN_SCIPY_SIZE:
        return np.vectorize(math.erfc, otypes=[float])(-values / 2**0.5) / 2
    if values.dtype != np.float32:
        from scipy.special import ndtr

        return ndtr(values)
    magnitudes = np.minimum(np.abs(values), 10)
    variable = 1 / (1 + TAIL_SCALE * magnitudes)
    tails = np.zeros_like(values)
    for coefficient in TAIL_COEFFICIENTS:
        tails += coefficient
        tails *= variable
    tails *= np.exp(-0.5 * magnitudes**2) / (2 * np.pi) ** 0.5
    return 0.5 + np.copysign(0.5 - tails, values)
