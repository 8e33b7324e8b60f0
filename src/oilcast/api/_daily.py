"""Daily operation."""

import datetime as dt
from typing import TYPE_CHECKING

import pandas as pd

from oilcast.environment import create_context

if TYPE_CHECKING:
    from oilcast.services.update import UpdateResult

__all__ = ["monitor", "update"]


def update(*, fetch: bool = True) -> UpdateResult:
    """Run the daily job: fetch, validate, refit if due, forecast, record the books, monitor and report.

    The result has the `forecast` table, and the `checks` table with an alarm for each step that failed.
    """
    from oilcast.services.update import run_update

    return run_update(create_context(), fetch)


def monitor(as_of: dt.date | None = None) -> pd.DataFrame:
    """A row for each check: `market`, `sampling`, `check`, `alarm`, `detail`, `horizon` and `status`.

    `as_of` replaces today's date, and hides later forecasts and the prices that were released later.
    """
    from oilcast.production.monitoring.monitor import build_check_table
    from oilcast.services.monitor import run_monitor

    return build_check_table(run_monitor(create_context(), as_of))
