"""The monitor: the issued forecasts against their outcomes, and the tracked books against their limits."""

import datetime as dt

from oilcast.context import Context
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.monitor import run_checks
from oilcast.services.book.limits import check_limits


def run_monitor(context: Context, as_of: dt.date | None = None) -> list[CheckResult]:
    return [*run_checks(context, as_of), *check_limits(context, as_of)]
