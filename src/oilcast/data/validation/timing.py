"""Detection of inputs that are dated before their values were known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.markets.curves import Curve
from oilcast.markets.definitions import MARKETS
from oilcast.markets.periods import DAY, infer_period, to_days

MAX_LEAD_STEPS = 5
# Besides the whole sample, each block and the newest rows are tested: a part of a file can be misdated.
BLOCK_LENGTH, RECENT_LENGTH = 250, 40
MIN_Z_SCORE = 5
MIN_SIGN_CORRELATION = 0.2
# WTI leads Brent, which is assessed earlier in the day, by up to 2.7 times their simultaneous relation.
MIN_LEAD_RATIO = 3
MAX_ALIGNMENT_DAYS = 4
MIN_COARSE_STEP_ROWS = 4  # market rows for each value of a weekly or slower driver
MIN_RANK_CORRELATION = 0.22  # half of what one leaked day in five gives


@dataclass(frozen=True)
class Lead:
    """An input's changes match the market's changes `step_count` steps later."""

    step_count: int
    correlation: float
    same_step_correlation: float
    first_date: np.datetime64
    last_date: np.datetime64

    def format_reason(self, market: str) -> str:
        return (
            f"from {self.first_date} to {self.last_date} its changes correlate {self.correlation:.2f} with "
            f"{market}'s changes {self.step_count} step(s) later and {self.same_step_correlation:.2f} with "
            "the simultaneous ones, so its dates probably precede its values"
        )


def detect_lead(values: np.ndarray, known_dates: np.ndarray, market: pd.Series) -> Lead | None:
    """The lead of a driver over a daily market, if it is far stronger than their simultaneous relation.

    The statistic is the mean product of the changes' signs, which outliers cannot dominate.
    """
    if infer_period(market) != "daily":
        return None  # an average lags any spot price by construction
    market_dates = to_days(market.index)
    row_indices = np.searchsorted(market_dates, known_dates)
    is_aligned = (row_indices < len(market)) & (np.diff(row_indices, append=len(market)) > 0)
    is_aligned[is_aligned] = (
        market_dates[row_indices[is_aligned]] - known_dates[is_aligned] <= MAX_ALIGNMENT_DAYS * DAY
    )
    row_indices = row_indices[is_aligned]
    driver_signs = np.sign(np.diff(values[is_aligned]))
    market_signs = np.sign(np.diff(market.to_numpy()[row_indices]))
    sample_count = len(driver_signs) - 1
    if sample_count < RECENT_LENGTH:
        return None
    padded_signs = np.r_[market_signs, np.zeros(MAX_LEAD_STEPS)]
    products = np.stack(
        [driver_signs[:-1] * padded_signs[step:][:sample_count] for step in range(MAX_LEAD_STEPS + 1)]
    )
    block_starts = range(0, sample_count - BLOCK_LENGTH, BLOCK_LENGTH)
    windows = [(0, sample_count), *((start, start + BLOCK_LENGTH) for start in block_starts)]
    windows += [(max(sample_count - length, 0), sample_count) for length in (BLOCK_LENGTH, RECENT_LENGTH)]
    for start, end in windows:
        means = products[:, start:end].mean(axis=1)
        step_count = int(np.abs(means).argmax())
        min_strength = max(MIN_SIGN_CORRELATION, MIN_Z_SCORE / np.sqrt(end - start))
        if abs(means[step_count]) > max(min_strength, MIN_LEAD_RATIO * abs(means[0])):
            # The correlation of normal variables whose signs have this mean product.
            correlations = np.sin(np.pi / 2 * means)
            dates = market_dates[row_indices[[start, end]]]
            return Lead(step_count, correlations[step_count], correlations[0], dates[0], dates[1])
    is_coarse = np.median(np.diff(row_indices)) >= MIN_COARSE_STEP_ROWS
    return _detect_next_day_lead(values[is_aligned], row_indices, market) if is_coarse else None


def _detect_next_day_lead(values: np.ndarray, row_indices: np.ndarray, market: pd.Series) -> Lead | None:
    """A weekly bar that is dated inside its week also matches the simultaneous step, so no ratio applies.

    It is misdated if its changes predict the market's next daily change, by rank correlation.
    """
    prices = market.to_numpy()
    next_day_changes = np.diff(prices, append=prices[-1])[row_indices[1:]]
    changes = pd.DataFrame(np.column_stack([np.diff(values), next_day_changes, np.diff(prices[row_indices])]))
    _, correlation, same_step_correlation = changes.corr("spearman").to_numpy()[0]
    if not abs(correlation) > max(MIN_RANK_CORRELATION, MIN_Z_SCORE / np.sqrt(len(changes))):
        return None
    return Lead(1, correlation, same_step_correlation, *to_days(market.index)[row_indices[[0, -1]]])


def detect_curve_lead(curve: Curve, market: pd.Series) -> Lead | None:
    if definition := MARKETS.get(str(market.name)):
        market = market.shift(-definition.spot_delay_days).dropna()
    return detect_lead(curve.settlements[:, 0], curve.dates, market)
