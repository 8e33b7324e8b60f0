"""Diagnostics of the markets in a snapshot."""

import datetime as dt
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from oilcast.context import Context
from oilcast.errors import ShortHistoryError
from oilcast.evaluation.diagnostics import Diagnostics, diagnose_market
from oilcast.features.builder import build_all_histories, build_history, select_series_params
from oilcast.features.history import History
from oilcast.runtime.console import print_note


@dataclass(frozen=True)
class Diagnosis:
    """Both fields are by market."""

    diagnostics: dict[str, Diagnostics] = field(default_factory=dict)  # as in diagnostics.json
    data_ends: dict[str, dt.date] = field(default_factory=dict)


def diagnose_data(
    context: Context, market: str | None, start: dt.date | None, end: dt.date | None
) -> Diagnosis:
    snapshot, params = context.snapshot, context.params
    if market:
        series_params = select_series_params(market, snapshot, params)
        histories = iter([build_history(market, snapshot, series_params, params.features)])
    else:
        histories = build_all_histories(snapshot, params)
    return diagnose_histories(histories, partial(diagnose_market, start=start, end=end))


def diagnose_histories(histories: Iterable[History], diagnose: Callable[[History], Diagnostics]) -> Diagnosis:
    """A market that is too short is skipped with a note, unless all are."""
    result, errors = Diagnosis(), []
    for history in histories:
        result.data_ends[history.market] = history.dates[-1].item()
        try:
            result.diagnostics[history.market] = diagnose(history)
        except ShortHistoryError as error:
            errors.append(str(error))
    if not result.diagnostics:
        raise ShortHistoryError(" ".join(errors))
    for message in errors:
        print_note(message)
    return result
