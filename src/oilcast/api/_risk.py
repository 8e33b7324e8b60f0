"""Portfolio risk and its backtest."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oilcast.api._book import create_request
from oilcast.context import DataSource
from oilcast.models.base import Model

if TYPE_CHECKING:
    from oilcast.data.parsing.named_tables import TableSource
    from oilcast.risk.book.reader import PositionsSource
    from oilcast.risk.var.results import BookBacktest, RiskResult

__all__ = ["backtest_risk", "risk"]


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
    columns: Mapping[str, str] | Sequence[str] | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> RiskResult:
    """A book's VaR, expected shortfall, component VaR and stressed VaR (`.table`), and its `.crises`.

    `positions` is a CSV or xlsx file, a DataFrame or a list of records. `horizons` are in trading days.
    """
    from oilcast.services.risk import measure_risk

    request = create_request(positions, columns, data, as_of, currency, quotes, model, scenarios, shifts)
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
    columns: Mapping[str, str] | Sequence[str] | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> BookBacktest:
    """The book's P&L as a forecast table (`.table`), with `.scores`, `.tests` and the dated `.var`.

    `benchmarks` adds historical simulation, RiskMetrics and filtered historical simulation. `held` tests
    the positions really held: those that `update` recorded for this book, or those of a mapping by date.
    """
    from oilcast.services import risk as service
    from oilcast.services.book_input import read_book

    request = create_request(positions, columns, data, as_of, currency, model=model)
    context, books = request.context, None
    if isinstance(held, Mapping):
        books = {date: read_book(context, source, columns) for date, source in held.items()}
    elif held:
        from oilcast.services.history import read_held_books

        books = read_held_books(context, request.book.name)
    return service.backtest_risk(
        request, horizon, start, end, confidence=confidence, benchmarks=benchmarks, held=books
    )
