"""Paths, budgets, hedges and collateral."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from oilcast.api._book import create_request, to_list
from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.risk.cash_flows import BudgetResult
    from oilcast.risk.collateral import CollateralResult
    from oilcast.risk.hedging.policy import PolicySource
    from oilcast.risk.hedging.results import HedgeBacktest, HedgeResult
    from oilcast.risk.simulation import SimulationResult

__all__ = ["backtest_hedge", "budget", "collateral", "hedge", "simulate"]


def simulate(
    markets: str | Sequence[str] | None = None,
    *,
    paths: int = 1000,
    days: int = 21,
    contracts: int = 0,
    scenarios: str | Sequence[str] = (),
    touches: str | Sequence[str] = (),
    seed: int | None = None,
    as_of: dt.date | str | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> SimulationResult:
    """Joint paths of `markets`, by default all, and of the nearest `contracts` on each one's curve.

    `.table` has rows of path, date, market and price. `.touches` has the probability that a close reaches
    each of `touches`, which are written as scenarios are: "wti=80", "wti=-20%" or "wti=80@2026-06-30".
    """
    from oilcast.services.book import to_date
    from oilcast.services.simulate import simulate_prices

    return simulate_prices(
        create_context(data),
        to_list(markets or ()),
        path_count=paths,
        day_count=days,
        contract_count=contracts,
        scenarios=scenarios,
        touches=touches,
        seed=seed,
        as_of=to_date(as_of, "as_of"),
        model=model,
    )


def budget(
    positions: PositionsSource,
    confidence: float = 0.95,
    *,
    mean: Literal["curve", "model"] = "curve",
    hedges: str | Sequence[str] = (),
    scenarios: str | Sequence[str] = (),
    shifts: str | Sequence[str] = (),
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> BudgetResult:
    """Cash flows by month, quarter and year, with and without the hedges (`.table`).

    `.prices` has the price per unit and `.coverage` the share that is hedged. `.hedges` has the hedge ratios
    that minimise cash flow at risk, for the book's markets and for `hedges`.
    """
    from oilcast.services.budget import compute_budget

    request = create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
    return compute_budget(request, confidence, mean, to_list(hedges))


def hedge(
    positions: PositionsSource,
    policy: PolicySource | None = None,
    *,
    hedges: str | Sequence[str] = (),
    confidence: float = 0.95,
    mean: Literal["curve", "model"] = "curve",
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> HedgeResult:
    """The trades to add, as the rows of a positions file (`.table`), with the `.summary` before and after.

    `policy` is a YAML file or a mapping. `hedges` are the markets to trade.
    """
    from oilcast.risk.hedging.policy import read_policy
    from oilcast.services.hedge import optimize_hedge

    request = create_request(positions, columns, data, as_of, currency, quotes, model)
    return optimize_hedge(request, read_policy(policy), to_list(hedges), confidence, mean)


def backtest_hedge(
    positions: PositionsSource,
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    *,
    policy: PolicySource | None = None,
    hedges: str | Sequence[str] = (),
    confidence: float = 0.95,
    mean: Literal["curve", "model"] = "curve",
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> HedgeBacktest:
    """From each quarter's end, the next 12 months' budget and realised cash flow by method (`.table`).

    `.scores` compares the policy with no hedge, two fixed ratios and a layered programme.
    """
    from oilcast.risk.hedging.policy import read_policy
    from oilcast.services import hedge_backtest
    from oilcast.services.book import to_date

    request = create_request(positions, columns, data, as_of, currency, quotes, model)
    first, last = to_date(start, "start"), to_date(end, "end")
    return hedge_backtest.backtest_hedge(
        request, first, last, read_policy(policy), to_list(hedges), confidence, mean
    )


def collateral(
    positions: PositionsSource,
    confidence: float = 0.95,
    *,
    scenarios: str | Sequence[str] = (),
    shifts: str | Sequence[str] = (),
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> CollateralResult:
    """What each counterparty can call: now, after `shifts`, and at its peak along the paths (`.table`)."""
    from oilcast.services.collateral import compute_collateral

    request = create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
    return compute_collateral(request, confidence)
