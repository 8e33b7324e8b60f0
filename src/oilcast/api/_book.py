"""Functions on a book."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from oilcast.api._arguments import to_date, to_list
from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.risk.cash_flows import BudgetResult
    from oilcast.risk.collateral import CollateralResult
    from oilcast.risk.hedging.policy import PolicySource
    from oilcast.risk.hedging.results import HedgeBacktest, HedgeResult
    from oilcast.risk.var.results import BookBacktest, RiskResult
    from oilcast.services.book.history import HistoryResult
    from oilcast.services.book.limits import LimitsResult
    from oilcast.services.book.pnl import PnlResult
    from oilcast.services.book.request import BookRequest
    from oilcast.services.book.value import ValueResult

__all__ = [
    "backtest_hedge",
    "backtest_risk",
    "budget",
    "collateral",
    "hedge",
    "history",
    "limits",
    "pnl",
    "risk",
    "value",
]


def value(
    positions: PositionsSource,
    *,
    as_of: dt.date | str | None = None,
    shifts: str | Sequence[str] = (),
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
) -> ValueResult:
    """Each position's discounted value and Greeks at the forward curve, and their total (`.table`).

    `shifts` are such as "+10%", "wti=-30%" or "vol=+5". `quotes` holds forward prices and volatilities by
    month. `.deltas` is by market and month, and `.positions` says how each row was read.
    """
    from oilcast.services.book.value import value_book

    return value_book(_create_request(positions, columns, data, as_of, currency, quotes, shifts=shifts))


def pnl(
    positions: PositionsSource | Mapping[dt.date | str, PositionsSource],
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    *,
    history: bool = False,
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
) -> PnlResult:
    """The change in value from the close of `start` to that of `end`, by day and cause (`.table`).

    By default it is the last day's. `positions` may map dates to the books that were held from their close.
    With `history`, it names a book whose recorded positions `oilcast update` keeps.
    """
    from oilcast.services.book.history import find_book_name, read_held_books
    from oilcast.services.book.pnl import explain_pnl
    from oilcast.services.book.request import BookRequest, read_book

    context = create_context(data)
    if history:
        books = read_held_books(context, find_book_name(context, positions))
    elif isinstance(positions, Mapping):
        books = {
            to_date(key, "positions") or dt.date.min: read_book(context, source, columns)
            for key, source in positions.items()
        }
    else:
        books = {dt.date.min: read_book(context, positions, columns)}
    if not books:
        raise OilcastError("positions is empty; expected a book, or a mapping of dates to books.")
    request = BookRequest(context, books[max(books)], to_date(as_of, "as_of"), currency, quotes=quotes)
    return explain_pnl(request, to_date(start, "start"), to_date(end, "end"), books)


def risk(
    positions: PositionsSource,
    horizons: int | Sequence[int] = (1, 10),
    confidence: float = 0.99,
    *,
    scenarios: str | Sequence[str] = (),
    shifts: str | Sequence[str] = (),
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    quotes: TableSource | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> RiskResult:
    """A book's VaR, expected shortfall, component VaR and stressed VaR (`.table`), and its `.crises`.

    `positions` is a CSV or xlsx file, a DataFrame or a list of records. `horizons` are in trading days.
    """
    from oilcast.services.book.risk import measure_risk

    request = _create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
    return measure_risk(request, horizons if isinstance(horizons, Sequence) else [horizons], confidence)


def backtest_risk(
    positions: PositionsSource,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    confidence: float = 0.99,
    benchmarks: bool = True,
    held: bool | Mapping[dt.date, PositionsSource] = False,
    as_of: dt.date | str | None = None,
    currency: str | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> BookBacktest:
    """The book's P&L as a forecast table (`.table`), with `.scores`, `.tests` and the dated `.var`.

    `benchmarks` adds historical simulation, RiskMetrics and filtered historical simulation. `held` tests
    the positions really held: those that `update` recorded for this book, or those of a mapping by date.
    """
    from oilcast.services.book import risk as service
    from oilcast.services.book.request import read_book

    request = _create_request(positions, columns, data, as_of, currency, model=model)
    context, books = request.context, None
    if isinstance(held, Mapping):
        books = {date: read_book(context, source, columns) for date, source in held.items()}
    elif held:
        from oilcast.services.book.history import find_book_name, read_held_books

        books = read_held_books(context, find_book_name(context, positions))
    return service.backtest_risk(
        request, horizon, start, end, confidence=confidence, benchmarks=benchmarks, held=books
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
    from oilcast.services.book.budget import compute_budget

    request = _create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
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
    from oilcast.services.book.hedge import optimize_hedge

    request = _create_request(positions, columns, data, as_of, currency, quotes, model)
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
    from oilcast.services.book import hedge_backtest

    request = _create_request(positions, columns, data, as_of, currency, quotes, model)
    start, end = to_date(start, "start"), to_date(end, "end")
    return hedge_backtest.backtest_hedge(
        request, start, end, read_policy(policy), to_list(hedges), confidence, mean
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
    from oilcast.services.book.collateral import compute_collateral

    request = _create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
    return compute_collateral(request, confidence)


def limits(
    positions: PositionsSource,
    *,
    as_of: dt.date | str | None = None,
    shifts: str | Sequence[str] = (),
    currency: str | None = None,
    columns: ColumnMap | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> LimitsResult:
    """How much of each limit under `book.limits` in params.yaml the book uses (`.table`)."""
    from oilcast.services.book.limits import measure_limits

    return measure_limits(
        _create_request(positions, columns, data, as_of, currency, model=model, shifts=shifts)
    )


def history(book: str = "positions.csv") -> HistoryResult:
    """The value and VaR that `update` has recorded for a tracked book, newest first (`.table`)."""
    from oilcast.services.book.history import read_history

    return read_history(create_context(), book)


def _create_request(
    positions: PositionsSource,
    columns: ColumnMap | None,
    data: DataSource | None,
    as_of: dt.date | str | None,
    currency: str | None,
    quotes: TableSource | None = None,
    model: str | type[Model] | None = None,
    scenarios: str | Sequence[str] = (),
    shifts: str | Sequence[str] = (),
) -> BookRequest:
    from oilcast.services.book.request import BookRequest, read_book

    context = create_context(data)
    book, date = read_book(context, positions, columns), to_date(as_of, "as_of")
    return BookRequest(context, book, date, currency, to_list(scenarios), to_list(shifts), model, quotes)
