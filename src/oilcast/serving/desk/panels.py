"""The desk's pages, and the service and the layout behind each of their panels."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oilcast.reporting.page import Section
from oilcast.reporting.sections import book, budget
from oilcast.reporting.sections.comparison import ResultComparison
from oilcast.results import Result
from oilcast.risk.book.position import Book
from oilcast.services.book.budget import compute_budget
from oilcast.services.book.collateral import compute_collateral
from oilcast.services.book.hedge import optimize_hedge
from oilcast.services.book.hedge_backtest import backtest_hedge
from oilcast.services.book.history import read_held_books, read_history
from oilcast.services.book.limits import measure_limits
from oilcast.services.book.pnl import explain_pnl
from oilcast.services.book.request import BookRequest
from oilcast.services.book.risk import backtest_risk, measure_risk
from oilcast.services.book.value import value_book
from oilcast.serving.desk.view import POLICY_FIELDS, View

ALL_CHANGES = ("scenario", "shift", "trades")


@dataclass(frozen=True)
class Panel:
    name: str  # also of the template with its options, if it has one
    title: str
    is_on_request: bool = False
    needs_history: bool = False  # the daily job's record of the book


@dataclass(frozen=True, kw_only=True)
class BookPanel(Panel):
    compute: Callable[[BookRequest, View], Result]
    build_section: Callable[[ResultComparison], Section]
    changes: Sequence[str] = ALL_CHANGES  # the fields of a View that its result follows
    options: Sequence[str] = ()  # the further fields of a View that `compute` reads
    is_compared: bool = True  # with the result without `changes`


@dataclass(frozen=True)
class Page:
    path: str
    title: str
    panels: Sequence[Panel]

    @property
    def needs_book(self) -> bool:
        return any(isinstance(panel, BookPanel) for panel in self.panels)


def _read_held_books(request: BookRequest, view: View) -> dict[dt.date, Book] | None:
    return read_held_books(request.context, view.book) if view.held else None


VALUE = BookPanel(
    "value",
    "Value and Greeks",
    compute=lambda request, view: value_book(request),
    build_section=book.build_value_section,
    changes=("shift", "trades"),
)
PNL = BookPanel(
    "pnl",
    "Profit and loss",
    compute=lambda request, view: explain_pnl(request, view.start, books=_read_held_books(request, view)),
    build_section=book.build_pnl_section,
    changes=(),
    options=("start", "held"),
)
RISK = BookPanel(
    "risk",
    "Value at risk",
    compute=lambda request, view: measure_risk(request),
    build_section=book.build_risk_section,
)
RISK_BACKTEST = BookPanel(
    "risk_backtest",
    "Did the VaR hold",
    is_on_request=True,
    compute=lambda request, view: backtest_risk(request, end=view.date, held=_read_held_books(request, view)),
    options=("held",),
    build_section=book.build_risk_backtest_section,
    changes=("trades",),
    is_compared=False,
)
LIMITS = BookPanel(
    "limits",
    "Limits",
    compute=lambda request, view: measure_limits(request),
    build_section=book.build_limits_section,
    changes=("shift", "trades"),
)
COLLATERAL = BookPanel(
    "collateral",
    "Collateral",
    compute=lambda request, view: compute_collateral(request),
    build_section=budget.build_collateral_section,
)
HISTORY = BookPanel(
    "history",
    "The daily record",
    needs_history=True,
    compute=lambda request, view: read_history(request.context, view.book),
    build_section=book.build_history_section,
    changes=(),
)
BUDGET = BookPanel(
    "budget",
    "Budget",
    compute=lambda request, view: compute_budget(request),
    build_section=budget.build_budget_section,
)
HEDGE = BookPanel(
    "hedge",
    "Which hedges to add",
    is_on_request=True,
    compute=lambda request, view: optimize_hedge(request, view.build_policy(), view.hedge.split()),
    build_section=budget.build_hedge_section,
    options=("hedge", *POLICY_FIELDS),
    is_compared=False,
)
HEDGE_BACKTEST = BookPanel(
    "hedge_backtest",
    "Would the policy have worked",
    is_on_request=True,
    compute=lambda request, view: backtest_hedge(
        request, None, view.date, view.build_policy(), view.hedge.split()
    ),
    build_section=budget.build_hedge_backtest_section,
    changes=(),
    options=HEDGE.options,
)
PAGES = (
    Page("/desk/outlook", "Outlook", [Panel("outlook", "Outlook")]),
    Page("/desk/book", "Book", [Panel("positions", "Positions"), VALUE, PNL]),
    Page("/desk/budget", "Budget and hedging", [BUDGET, HEDGE, HEDGE_BACKTEST]),
    Page("/desk/risk", "Risk", [LIMITS, RISK, COLLATERAL, HISTORY, RISK_BACKTEST]),
    Page("/desk/models", "Models", [Panel("models", "Models")]),
)
BOOK_PANELS = {panel.name: panel for page in PAGES for panel in page.panels if isinstance(panel, BookPanel)}
