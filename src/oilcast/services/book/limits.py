"""A book against the limits in params.yaml."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.periods import MONTH
from oilcast.notes import Note
from oilcast.params.book import CoverageLimit, LimitParams
from oilcast.production.monitoring.checks import CheckResult, to_status
from oilcast.results import Column, Result, Table
from oilcast.risk.book.history import BookHistory
from oilcast.risk.book.position import Book
from oilcast.risk.book.store import BookStore
from oilcast.services.book.history import BookResults, get_daily_total, list_tracked_books
from oilcast.services.book.request import BookRequest

COVERAGE_TOLERANCE = 1e-6


class LimitUse(NamedTuple):
    limit: str  # var, delta, min coverage, max coverage or collateral
    subject: str  # a market; for coverage, with the limit's tenor
    used: float
    bound: float
    unit: str  # a currency, a quantity's unit, or % for a fraction that is stored times 100
    is_breached: bool
    month: str = ""  # for coverage, the worst month

    def __str__(self) -> str:
        month = f" in {self.month}" if self.month else ""
        return f"{self.used:z,.0f} {self.unit}{month}, against a limit of {self.bound:,.0f} {self.unit}"


@dataclass(frozen=True, kw_only=True)
class LimitsResult(Result):
    uses: tuple[LimitUse, ...]

    @property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.uses, columns=LimitUse._fields)
        is_ceiling = (table["limit"] != "min coverage") & (table["bound"] > 0)
        return table.assign(
            utilisation=(table["used"].abs() / table["bound"].where(is_ceiling)).astype(float),
            status=np.where(table["is_breached"], "BREACHED", "ok"),
        )

    def describe_tables(self) -> list[Table]:
        columns = [
            *(Column(name, name) for name in ("status", "limit", "subject", "month")),
            *(Column(name, name, "quantity") for name in ("used", "bound")),
            Column("unit", "unit"),
            Column("utilisation", "utilisation", "percent"),
        ]
        return [Table("limits", "Limits", self.table, columns)]


def measure_limits(request: BookRequest, results: BookResults | None = None) -> LimitsResult:
    params, state = request.context.params.book, request.state
    limits, currency = params.limits, state.currency
    # The limits are in book.currency, and the figures in the request's.
    rate = state.get_exchange_rate(params.currency) / state.get_exchange_rate()
    uses, notes, results = [], [], results or BookResults()
    if limits.var is not None:
        risk = results.measure_risk(request, [1])
        var, bound = float(get_daily_total(risk)["var"]), limits.var * rate
        uses.append(LimitUse("var", "", var, bound, currency, var > bound))
        notes += risk.notes
    uses += _iter_delta_uses(request, limits, results)
    uses += _iter_coverage_uses(request, limits.coverage)
    if limits.collateral is not None:
        from oilcast.services.book.collateral import compute_collateral_owed

        owed, bound = sum(compute_collateral_owed(request).values()), limits.collateral * rate
        uses.append(LimitUse("collateral", "", owed, bound, currency, owed > bound))
    if limits == LimitParams():
        notes.append(Note("no_limits", "", "info", "No limit is set under book.limits in params.yaml."))
    notes = tuple(dict.fromkeys([*request.list_notes(), *notes]))
    return LimitsResult(inputs=request.describe_inputs(state.date.item()), notes=notes, uses=tuple(uses))


def _iter_delta_uses(request: BookRequest, limits: LimitParams, results: BookResults) -> Iterator[LimitUse]:
    if not limits.delta:
        return
    deltas = results.value_book(request).deltas.groupby("market")["delta"].sum()
    known_markets = [*request.state.data.list_markets(), *deltas.index]
    for market, bound in limits.delta.items():
        if market not in known_markets:
            raise OilcastError(
                f"book.limits.delta: {market!r} is no market. {suggest_name(market, known_markets)}"
            )
        delta, unit = float(deltas.get(market, 0)), request.state.get_unit(market) or ""
        yield LimitUse("delta", market, delta, bound, unit.partition("/")[2], abs(delta) > bound)


def _iter_coverage_uses(request: BookRequest, limits: tuple[CoverageLimit, ...]) -> Iterator[LimitUse]:
    """Each limit starts after the previous one. The first starts next month, as a hedging policy does."""
    if not limits:
        return
    from oilcast.services.book.budget import compute_coverage

    rows = compute_coverage(request).dropna(subset="coverage")
    months = rows["month"].to_numpy(str).astype("datetime64[M]")
    tenors = (months - request.state.date.astype("datetime64[M]")) / MONTH
    first_tenor = 1
    for limit in sorted(limits, key=lambda limit: limit.months):
        for market, group in rows[(tenors >= first_tenor) & (tenors <= limit.months)].groupby("market"):
            ordered = group.sort_values("coverage", kind="stable")
            for name, bound, row, sign in (
                ("min", limit.min, ordered.iloc[0], -1),
                ("max", limit.max, ordered.iloc[-1], 1),
            ):
                if bound is not None:
                    is_breached = bool(sign * (row["coverage"] - bound) > COVERAGE_TOLERANCE)
                    subject = f"{market}, months {first_tenor} to {limit.months}"
                    yield LimitUse(
                        f"{name} coverage",
                        subject,
                        100 * row["coverage"],
                        100 * bound,
                        "%",
                        is_breached,
                        row["month"],
                    )
        first_tenor = limit.months + 1


def check_limits(
    context: Context, as_of: dt.date | None = None, results: BookResults | None = None
) -> list[CheckResult]:
    """The monitor's checks of each tracked book. A limit that cannot be checked is an alarm."""
    if context.params.book.limits == LimitParams():
        return []
    if not (names := list_tracked_books(context)):
        return [CheckResult("limits", "alarm", "book.limits is set, but book.tracked names no existing book")]
    checks = []
    for name in names:
        try:
            if (book := _read_held_book(context, name, as_of)) is None:
                checks.append(CheckResult("limits", "not enough data", f"no record by {as_of}", market=name))
                continue
            request = BookRequest(context, book, as_of)
            checks += [
                CheckResult(
                    f"{use.limit} limit {use.subject}".strip(),
                    to_status(use.is_breached),
                    str(use),
                    market=name,
                )
                for use in measure_limits(request, results).uses
            ]
            if unvalued_count := len(request.legs.unvalued):
                raise OilcastError(f"{unvalued_count} of its positions are not valued, and count in no limit")
        except OilcastError as error:
            checks.append(CheckResult("limits", "alarm", " ".join(str(error).split()), market=name))
    return checks


def _read_held_book(context: Context, name: str, as_of: dt.date | None) -> Book | None:
    workspace = context.require_workspace()
    if as_of is None or as_of >= context.today:
        return BookStore(workspace).read_book(name)
    history = BookHistory(workspace, name)
    books = [book for date, book in history.read_books().items() if date <= as_of] if history.exists() else []
    return books[-1] if books else None
