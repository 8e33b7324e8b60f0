"""Backtests, audits and the list of models."""

import datetime as dt
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import pandas as pd

from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.models.base import Model
from oilcast.params.base import Sampling

if TYPE_CHECKING:
    from oilcast.backtesting.audit import Probe

__all__ = ["audit", "backtest", "list_models"]


def backtest(
    market: str,
    model: str | type[Model],
    sampling: Sampling | None = None,
    horizons: Sequence[int] | None = None,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    data: DataSource | None = None,
    settings: dict[str, Any] | None = None,
    tuned: bool = False,
    direct: bool = False,
    every_origin: bool = False,
    real_time: bool = False,
    track: bool = True,
) -> pd.DataFrame:
    """A walk-forward backtest as a forecast table. In a workspace, fits are cached and the run is tracked.

    `tuned` takes the settings that the pipeline's search found. `direct` fits the model to the weekly or
    monthly averages themselves. `every_origin` forecasts averages from each day, not only from period ends.
    `real_time` hides each spot price until its release, and nowcasts it meanwhile.
    """
    from oilcast.backtesting.outputs import Outputs, get_best_settings
    from oilcast.backtesting.real_time import forecast_real_time
    from oilcast.backtesting.walk_forward import WalkForward, get_default_start
    from oilcast.forecasting.specification import ModelSpec
    from oilcast.runtime.console import print_note
    from oilcast.runtime.executors import run_parallel
    from oilcast.tracking.runs.backtests import track_training
    from oilcast.tracking.store import Store
    from oilcast.tuning.executor import open_model_executor

    if direct and real_time:
        raise OilcastError("direct and real_time cannot be combined: a nowcast needs daily prices. Drop one.")
    context, started = create_context(data), time.perf_counter()
    params, snapshot = context.params, context.snapshot
    model_spec = ModelSpec.from_params(model, market, snapshot, params, settings)
    best_settings = (
        get_best_settings(Outputs(context.require_workspace()), model_spec.model, market) if tuned else {}
    )
    model_spec = model_spec.with_settings(best_settings | (settings or {}))
    history = model_spec.build_history(snapshot, sampling if direct else None)
    start, end = start or params.backtest.start, end or params.backtest.end
    if best_settings and start and start < (earliest := params.backtest.start or get_default_start(history)):
        raise OilcastError(
            f"start={start} is before {earliest}, so the search saw it. Start later, or drop tuned."
        )
    sampling = sampling or history.frequency
    one_step = set(horizons or ()) == {1} and sampling == history.frequency and not real_time
    # A class that was passed in may exist only in this process, so it is not sent to a cluster.
    executors = open_model_executor(model, params) if isinstance(model, str) else nullcontext(run_parallel)
    with executors as executor:
        walk = WalkForward(model_spec, history, context.cache, executor, one_step)
        targets = walk.list_targets([sampling], horizons, start, end, every_origin)
        with track_training(Store(context.workspace), walk) if context.workspace and track else nullcontext():
            table = forecast_real_time(walk, snapshot, targets) if real_time else walk.forecast(targets)
    for note in snapshot.notes:
        print_note(note)
    if context.workspace and track:
        from oilcast.production.publishing import publish_backtest

        tags = {"real_time": "true"} if real_time else None
        publish_backtest(context, walk, table, duration_seconds=time.perf_counter() - started, tags=tags)
    return table


def audit(
    market: str, model: str | type[Model], *, data: DataSource | None = None, dates: int = 3
) -> list[Probe]:
    """Look-ahead probes of a model as params.yaml describes it. It passes if no probe has `moved`."""
    from oilcast.backtesting.audit import audit_look_ahead
    from oilcast.forecasting.specification import ModelSpec

    context = create_context(data)
    model_spec = ModelSpec.from_params(model, market, context.snapshot, context.params)
    for name in model_spec.drivers:
        if context.snapshot.is_mistimed(name, market):
            notes = [
                note
                for note in context.snapshot.notes
                if (note.code, note.subject) == ("misdated_driver", name)
            ]
            raise OilcastError(f"The audit failed. {notes[0]}")
    return audit_look_ahead(model_spec, context.snapshot, dates)


def list_models() -> dict[str, str]:
    """Each model's description by name; for a model of your own, its class."""
    from oilcast.models.catalog import BUILT_IN

    user_models = {
        name: entry.import_path for name, entry in create_context().params.models.items() if entry.import_path
    }
    return {name: entry.description for name, entry in BUILT_IN.items()} | user_models
