"""Risk factors: each market's spot price, and a few contracts along its curve."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.forecasting.predictor import Predictor
from oilcast.markets.periods import DAY, SAMPLINGS
from oilcast.simulation.forwards import Forwards

SPOT = 0
CURVE_RANKS = (1, 2, 4, 9, 18)  # the contracts between them are interpolated, and later ones follow the last
SETTLEMENT_DAYS = 7 * 365


class MarketModel(Protocol):
    """A fitted model, and the history from whose rows it forecasts."""

    @property
    def predictor(self) -> Predictor: ...

    @property
    def history(self) -> History: ...

    @property
    def unit(self) -> str | None: ...


type Models = Mapping[str, MarketModel]


class Factor(NamedTuple):
    market: str
    rank: int = SPOT  # 1 is the contract that is prompt at the end of a move


def list_factors(forwards: Forwards, origin: np.datetime64) -> list[Factor]:
    """The spot price, and every rank of a curve that has settlements up to `origin`.

    A rank that is seldom or never quoted has the prior's dependence.
    """
    ranks = CURVE_RANKS if count_settlements(forwards, origin).any() else ()
    return [Factor(forwards.history.market, rank) for rank in (SPOT, *ranks)]


def count_settlements(forwards: Forwards, origin: np.datetime64) -> np.ndarray:
    """For each of CURVE_RANKS, the dates with a settlement in the SETTLEMENT_DAYS up to `origin`."""
    if (curve := forwards.curve) is None:
        return np.zeros(len(CURVE_RANKS), int)
    rows = np.flatnonzero((curve.dates > origin - SETTLEMENT_DAYS * DAY) & (curve.dates <= origin))
    months = curve.get_prompt_months(curve.dates[rows])[:, None] + _get_month_offsets(CURVE_RANKS)
    return np.isfinite(curve.get_settlements(rows[:, None], months)).sum(axis=0)


def compute_rank_weights(factors: list[Factor], market: str, ranks: np.ndarray) -> np.ndarray:
    """How contracts of these ranks move with each factor, in a new last axis. Weights add up to one."""
    indices = [index for index, factor in enumerate(factors) if factor.market == market]
    nodes = np.log([max(factors[index].rank, 0.5) for index in indices])
    log_ranks = np.log(np.maximum(ranks, 1))
    weights = np.zeros((*log_ranks.shape, len(factors)))
    for index, indicator in zip(indices, np.eye(len(indices)), strict=True):
        weights[..., index] = np.interp(log_ranks, nodes, indicator)
    return weights


def compute_date_weights(
    factors: list[Factor], forwards: Forwards, origins: np.ndarray, dates: np.ndarray
) -> np.ndarray:
    """How the forward prices of `dates`, as seen on `origins`, move with each factor, in a new last axis."""
    market = forwards.history.market
    ranks = forwards.get_ranks(origins, forwards.get_prompt_months(dates))
    basis = -compute_rank_weights(factors, market, np.array(1))
    basis[factors.index(Factor(market))] += 1
    basis_weights = forwards.compute_basis_weights(dates - origins)[..., None]
    return compute_rank_weights(factors, market, ranks) + basis_weights * basis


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


def compute_contract_moves(history: History, rank: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The return of the contract that has `rank` on each end date. NaN without both settlements."""
    curve = history.curve
    assert curve is not None
    months = curve.get_prompt_months(ends) + _get_month_offsets([rank])
    before, after = (curve.get_settlements(curve.find_rows(dates), months) for dates in (starts, ends))
    rows = find_rows(history, starts)
    return (after - before) / compute_base(before, history.floors[rows] / history.curve_ratios[rows])


def _get_month_offsets(ranks: Iterable[int]) -> np.ndarray:
    return (np.array(ranks) - 1).astype("timedelta64[M]")
