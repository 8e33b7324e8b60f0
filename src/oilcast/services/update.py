"""The daily job: fetch, validate, refit if due, forecast, record, monitor and report, in one process."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.features.builder import list_markets
from oilcast.production.isolation import explain_isolation
from oilcast.production.issuing import issue_forecast
from oilcast.production.live import forecast_champions
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.monitor import build_check_table, run_checks
from oilcast.production.monitoring.webhook import send_alarms
from oilcast.production.promotion.promote import refit_champions
from oilcast.runtime.console import mask_credentials, print_note
from oilcast.runtime.files import describe_os_error
from oilcast.services.book.history import BookResults, record_books
from oilcast.services.book.limits import check_limits
from oilcast.services.report.page import save_report


@dataclass(frozen=True)
class UpdateResult:
    forecast: pd.DataFrame  # the champions' forecast table
    checks: pd.DataFrame  # the monitor's table, and an alarm for each step that failed
    refits: list[str]  # a line for each market whose champion was refitted
    ledger_line_count: int  # 0 if this forecast had already been issued
    report: Path | None  # None if the report failed
    books: list[str]  # a line for each book that got a new record


def run_update(context: Context, fetch: bool = True) -> UpdateResult:
    """Every step is idempotent and writes atomically. Concurrent runs wait for each other.

    A failed download, refit, monitor, report or webhook becomes an alarm. An error that prevents the
    forecast is sent to the webhook and raised.
    """
    with context.require_workspace().lock("update"):
        checks: list[CheckResult] = []
        try:
            return _run_steps(context, fetch, checks)
        except Exception as error:
            detail = f"no forecast was issued: {_describe_error(error)}"
            checks.append(CheckResult("update", "alarm", detail))
            with suppress(OilcastError, OSError):
                send_alarms(context, build_check_table(checks))
            raise


def _run_steps(context: Context, fetch: bool, checks: list[CheckResult]) -> UpdateResult:
    with context.require_workspace().lock("data"):
        if fetch:
            with _record_failure("fetch", checks):
                checks += _fetch_data(context)
        for inputs in (context.snapshot, context.snapshot.curves):
            dict(inputs)  # reads and validates each file while no other command can write it
    refits, books, report, book_results = [], [], None, BookResults()
    with _record_failure("refit", checks):
        refits = refit_champions(context)
    table = forecast_champions(context)
    ledger_line_count = issue_forecast(context, table)
    for note in context.snapshot.notes:
        print_note(note)
    for market in list_markets(context.snapshot, context.params):
        if market not in set(table["market"]):
            print_note(f"{market} has no champion, so it is not forecast. Run `dvc repro`.")
    if reason := explain_isolation(context):
        checks.append(CheckResult("ledger", "alarm", f"the forecast is not recorded, because {reason}"))
    else:
        with _record_failure("books", checks):
            books = record_books(context, book_results)
    with _record_failure("monitor", checks):
        checks += run_checks(context)
    with _record_failure("limits", checks):
        checks += check_limits(context, results=book_results)
    with _record_failure("report", checks):
        report = save_report(context, publish=False, findings=checks, book_results=book_results)
    with _record_failure("webhook", checks):
        send_alarms(context, build_check_table(checks))
    return UpdateResult(table, build_check_table(checks), refits, ledger_line_count, report, books)


def _fetch_data(context: Context) -> list[CheckResult]:
    from oilcast.data.sources.fetch import fetch_series

    checks = []
    for outcome in fetch_series(context):
        detail = "; ".join(outcome.detail.splitlines())
        if outcome.status == "failed":
            checks.append(
                CheckResult("fetch", "alarm", f"the download failed: {detail}", market=outcome.name)
            )
        print_note(f"{outcome.name}: {outcome.status}, {detail}")
    return checks


@contextmanager
def _record_failure(step: str, checks: list[CheckResult]) -> Generator[None]:
    try:
        yield
    except Exception as error:  # a library's or a user model's error must not block the other steps either
        checks.append(CheckResult(step, "alarm", f"the step failed: {_describe_error(error)}"))


def _describe_error(error: Exception) -> str:
    """One line, without the password that a library's message may quote in a URL."""
    if isinstance(error, OilcastError | OSError):
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        return mask_credentials(" ".join(message.split()))
    return mask_credentials(f"{type(error).__name__}: {str(error).partition('\n')[0]}")
