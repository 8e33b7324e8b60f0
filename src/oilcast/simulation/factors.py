"""Risk factors: each market's spot price, and a few contracts along its curve."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.forecasting.predictor import Predictor
from oilcast.markets.forward_curve import ForwardCurve
from oilcast.markets.periods import MONTH, SAMPLINGS

SPOT = 0
CURVE_RANKS = (1, 2, 4, 9, 18, 36)  # other contracts are interpolated, and later ones follow the last
CONVERGENCE_DAYS = 42


class MarketModel(Protocol):
    """A fitted model, and the history from whose rows it forecasts."""

    @property
    def predictor(self) -> Predictor: ...

    @property
    def history(self) -> History: ...

    @property
    def unit(self) -> str | None: ...


class FittedModel(NamedTuple):
    predictor: Predictor
    history: History
    unit: str | None


type Models = Mapping[str, MarketModel]


class Factor(NamedTuple):
    market: str
    rank: int = SPOT  # 1 is the contract that is prompt at the end of a move


def list_market_factors(markets: Iterable[str]) -> list[Factor]:
    """A rank that is seldom or never quoted has the prior's dependence."""
    return [Factor(market, rank) for market in markets for rank in (SPOT, *CURVE_RANKS)]


def compute_convergence(days: np.ndarray | int) -> np.ndarray:
    """The fraction of the gap between a model's mean and the curve that contracts close in `days`.

    Over days a contract has no drift, but over months it must end where the model expects spot to be.
    """
    return -np.expm1(-((days / CONVERGENCE_DAYS) ** 2))


def get_implied_ranks(curve: ForwardCurve, origins: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The fractional rank on `origins` of the contracts that spot follows on `dates`. It is at least 1."""
    months = curve.matrix.get_implied_months(dates) if curve.matrix else curve.get_prompt_months(dates)
    return np.maximum(months.astype(float) - curve.get_prompt_months(origins).astype(int) + 1, 1)


def compute_spot_weights(
    factors: list[Factor], history: History, origins: np.ndarray, dates: np.ndarray
) -> np.ndarray:
    """How the forward spot prices of `dates` move with each factor on `origins`, in a new last axis."""
    market, curve = history.market, history.forward_curve
    basis = -compute_rank_weights(factors, market, np.array(1))
    basis[factors.index(Factor(market))] += 1
    weights = compute_rank_weights(factors, market, get_implied_ranks(curve, origins, dates))
    return weights + curve.get_basis_weights(dates - origins)[..., None] * basis


def compute_rank_weights(factors: list[Factor], market: str, ranks: np.ndarray) -> np.ndarray:
    """How contracts of these ranks move with each factor, in a new last axis. Weights add up to one."""
    indices = [index for index, factor in enumerate(factors) if factor.market == market]
    nodes = np.log([max(factors[index].rank, 0.5) for index in indices])
    log_ranks = np.log(np.maximum(ranks, 1))
    weights = np.zeros((*log_ranks.shape, len(factors)))
    for index, indicator in zip(indices, np.eye(len(indices)), strict=True):
        weights[..., index] = np.interp(log_ranks, nodes, indicator)
    return weights


def get_joint_origin(histories: Iterable[History]) -> np.datetime64:
    """The latest origin among the markets of the finest frequency."""
    return max((-SAMPLINGS.index(history.frequency), history.dates[-1]) for history in histories)[1]


def find_rows(history: History, dates: np.ndarray) -> np.ndarray:
    """The index of the last row up to each date; -1 before the first."""
    return np.searchsorted(history.dates, dates, side="right") - 1


def compute_spot_changes(history: History, start_rows: np.ndarray, end_rows: np.ndarray) -> np.ndarray:
    """Price changes. Those of a front-month series exclude its contract rolls."""
    held_prices = history.prices - history.cumulative_rolls
    return held_prices[end_rows] - held_prices[start_rows]


def compute_contract_moves(
    history: History, ranks: Iterable[int], starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """By rank and pair of dates, the return of the contract that has that rank on the end date.

    NaN without both settlements.
    """
    curve, offsets = history.curve, (np.array(list(ranks), int)[:, None] - 1) * MONTH
    if not curve or history.frequency != "daily":
        return np.full((len(offsets), len(ends)), np.nan)
    months = curve.get_prompt_months(ends) + offsets
    before, after = (curve.get_settlements(curve.find_exact_rows(dates), months) for dates in (starts, ends))
    rows = find_rows(history, starts)
    return (after - before) / compute_base(before, history.floors[rows] / history.curve_ratios[rows])
