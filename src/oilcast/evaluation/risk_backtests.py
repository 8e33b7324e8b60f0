"""Value at risk and expected shortfall, as losses per unit against the last price, and their backtests."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.evaluation.distribution import get_quantile
from oilcast.evaluation.metrics import compute_pit
from oilcast.evaluation.significance import SignificanceResult, adjust_pvalues, select_nonoverlapping_rows
from oilcast.forecasting.table import TableLike
from oilcast.models.levels import LEVELS

type Side = Literal["long", "short"]
SIDES: tuple[Side, ...] = ("long", "short")
CONFIDENCES = (0.95, 0.975, 0.99)
BASEL_DAYS = 250


def compute_position_loss(table: TableLike, price: np.ndarray | pd.Series, side: str) -> np.ndarray:
    """The loss at `price` on one unit that was bought or sold at the last price."""
    if side not in SIDES:
        raise OilcastError(f"side={side!r} is not valid; expected long or short.")
    decline = np.asarray(table["last"], dtype=float) - np.asarray(price, dtype=float)
    return decline if side == "long" else -decline


def compute_var(table: TableLike, confidence: float, side: str) -> np.ndarray:
    return compute_position_loss(
        table, get_quantile(table, 1 - confidence if side == "long" else confidence), side
    )


def compute_expected_shortfall(table: TableLike, confidence: float, side: str) -> np.ndarray:
    """The mean loss beyond the value at risk. The tail is exponential between quantiles, and past them."""
    tail = round(1 - confidence, 10)
    probabilities = np.append(LEVELS[tail > LEVELS], tail)
    losses = np.stack([compute_var(table, 1 - probability, side) for probability in probabilities], axis=1)
    slope = (losses[:, 0] - compute_var(table, 1 - LEVELS[1], side)) / np.log(LEVELS[1] / LEVELS[0])
    steps = np.diff(probabilities)
    interior = losses[:, :-1] @ steps + np.diff(losses) @ (
        probabilities[1:] - steps / np.diff(np.log(probabilities))
    )
    return (probabilities[0] * (losses[:, 0] + slope) + interior) / tail


def find_exceedances(table: pd.DataFrame, confidence: float, side: str) -> np.ndarray:
    return compute_position_loss(table, table["actual"], side) > compute_var(table, confidence, side)


def run_kupiec_test(exceeded: np.ndarray, rate: float) -> SignificanceResult:
    """The likelihood-ratio test that exceedances come at this rate."""
    ratio = max(2 * (_compute_log_likelihood(exceeded) - _compute_log_likelihood(exceeded, rate)), 0.0)
    return SignificanceResult(ratio, math.erfc(math.sqrt(ratio / 2)))


def run_independence_test(exceeded: np.ndarray) -> SignificanceResult:
    """The likelihood-ratio test that one exceedance makes the next no more or less likely."""
    before, after = np.asarray(exceeded[:-1], dtype=bool), exceeded[1:]
    markov_likelihood = _compute_log_likelihood(after[before]) + _compute_log_likelihood(after[~before])
    ratio = max(2 * (markov_likelihood - _compute_log_likelihood(after)), 0.0)
    return SignificanceResult(ratio, math.erfc(math.sqrt(ratio / 2)))


def run_christoffersen_test(exceeded: np.ndarray, rate: float) -> SignificanceResult:
    """The test of conditional coverage: the nominal rate, and independence."""
    ratio = run_kupiec_test(exceeded, rate).statistic + run_independence_test(exceeded).statistic
    return SignificanceResult(ratio, math.exp(-ratio / 2))


def _compute_log_likelihood(exceeded: np.ndarray, rate: float | None = None) -> float:
    """Of independent Bernoulli trials at `rate`, by default their observed rate."""
    exceedance_count = int(np.sum(exceeded))
    if rate is None:
        rate = exceedance_count / max(len(exceeded), 1)
    frequencies = ((exceedance_count, rate), (len(exceeded) - exceedance_count, 1 - rate))
    return sum(count * math.log(probability) for count, probability in frequencies if count)


def get_basel_zone(exceeded: np.ndarray) -> str | None:
    """The Basel zone of the last 250 one-day exceedances at 99%. None with fewer days."""
    if len(exceeded) < BASEL_DAYS:
        return None
    count = np.sum(exceeded[-BASEL_DAYS:])
    return "green" if count <= 4 else "yellow" if count <= 9 else "red"


def run_du_escanciano_test(tail_probabilities: np.ndarray, rate: float) -> SignificanceResult:
    """The shortfall test that outcomes fall as deep into the tail as forecast. Above 0, they fall deeper.

    `tail_probabilities` are the forecast probabilities of losses larger than the realised ones.
    """
    depth = np.maximum(rate - tail_probabilities, 0) / rate
    statistic = float((depth.mean() - rate / 2) * math.sqrt(len(depth) / (rate * (1 / 3 - rate / 4))))
    return SignificanceResult(statistic, math.erfc(abs(statistic) / math.sqrt(2)))


def compute_fz0_loss(loss: np.ndarray, var: np.ndarray, shortfall: np.ndarray, rate: float) -> np.ndarray:
    """The FZ0 loss, which the true VaR and shortfall minimise. NaN unless the shortfall is a loss."""
    shortfall = np.where(shortfall > 0, shortfall, np.nan)
    return (np.maximum(loss - var, 0) / rate + var) / shortfall + np.log(shortfall) - 1


def backtest_risk(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each side and confidence, from one model, task and horizon, without overlaps."""
    table = table[table["actual"].notna()].sort_values("origin")
    is_one_day = table["sampling"].iloc[0] == "daily" and table["horizon"].iloc[0] == 1
    table = table.iloc[select_nonoverlapping_rows(table)]
    pit, rows = compute_pit(table), []
    for side in SIDES:
        loss = compute_position_loss(table, table["actual"], side)
        for confidence in CONFIDENCES:
            var, rate = compute_var(table, confidence, side), round(1 - confidence, 10)
            shortfall, exceeded = compute_expected_shortfall(table, confidence, side), loss > var
            basel = get_basel_zone(exceeded) if is_one_day and confidence == 0.99 else None
            tail_probabilities = pit if side == "long" else 1 - pit
            pvalues = {
                "p_kupiec": run_kupiec_test(exceeded, rate).pvalue,
                "p_independence": run_independence_test(exceeded).pvalue,
                "p_christoffersen": run_christoffersen_test(exceeded, rate).pvalue,
                "p_shortfall": run_du_escanciano_test(tail_probabilities, rate).pvalue,
            }
            if rate * len(exceeded) < 1:  # the tests' approximations need one expected exceedance
                pvalues = dict.fromkeys(pvalues, np.nan)
            rows.append(
                {
                    "side": side,
                    "confidence": confidence,
                    "outcomes": len(exceeded),
                    "expected": rate * len(exceeded),
                    "exceedances": int(exceeded.sum()),
                    "mean_var": var.mean(),
                    "mean_shortfall": shortfall.mean(),
                    **pvalues,
                    "shortfall_ratio": loss[exceeded].sum() / shortfall[exceeded].sum()
                    if exceeded.any()
                    else np.nan,
                    "fz_loss": compute_fz0_loss(loss, var, shortfall, rate).mean(),
                    "basel_exceedances": exceeded[-BASEL_DAYS:].sum() if basel else np.nan,
                    "basel": basel,
                }
            )
    result = pd.DataFrame(rows)
    tests = result[["p_kupiec", "p_christoffersen", "p_shortfall"]].to_numpy()
    return result.assign(p_holm=adjust_pvalues(tests.ravel()).reshape(tests.shape).min(axis=1))
