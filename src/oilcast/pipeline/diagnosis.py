"""Diagnostics of the markets in a snapshot, and the pipeline's stage."""

import datetime as dt
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import ShortHistoryError
from oilcast.evaluation.diagnostics import MIN_ROWS, diagnose_market
from oilcast.features.builder import build_all_histories, build_history, select_series_params
from oilcast.features.history import History
from oilcast.production.promotion.evidence import get_last_month_end
from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_values, write_json
from oilcast.runtime.fingerprint import hash_package_code


@dataclass(frozen=True)
class Diagnosis:
    """Both fields are by market."""

    diagnostics: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in diagnostics.json
    data_ends: dict[str, dt.date] = field(default_factory=dict)


def diagnose_data(
    context: Context, market: str | None, start: dt.date | None, end: dt.date | None
) -> Diagnosis:
    snapshot, params = context.snapshot, context.params
    if market:
        specs = select_series_params(market, snapshot, params)
        histories = iter([build_history(market, snapshot, specs, params.features)])
    else:
        histories = build_all_histories(snapshot, params)
    return _diagnose_histories(histories, partial(diagnose_market, start=start, end=end))


def save_diagnostics(context: Context) -> Path:
    """The stage. It uses data through the last complete month, so that a new day finds it in the cache."""
    outputs, cache = Outputs(context.require_workspace()), context.cache

    def load_diagnostics(history: History) -> dict[str, Any]:
        complete = history.truncate_after(get_last_month_end(history.dates[-1]))
        history = complete if len(complete) > MIN_ROWS else history
        inputs = (
            history.frame[["return", "clipped"]]
            .join(history.drivers.add_prefix("driver "))
            .to_numpy()
            .tobytes()
        )
        key = hash_values("diagnostics", history.market, history.fingerprint, inputs, hash_package_code())
        if (content := cache.get(key)) is None:
            cache.put(key, content := json.dumps(diagnose_market(history)).encode())
        return json.loads(content)

    histories = map(outputs.read_history, outputs.list_markets())
    write_json(outputs.diagnostics, _diagnose_histories(histories, load_diagnostics).diagnostics)
    return outputs.diagnostics


def _diagnose_histories(
    histories: Iterable[History], diagnose: Callable[[History], dict[str, Any]]
) -> Diagnosis:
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
