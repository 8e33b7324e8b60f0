"""A description of each input of a snapshot."""

import datetime as dt
from dataclasses import dataclass

import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.data.storage.directory import CURVE_SUFFIX
from oilcast.errors import OilcastError
from oilcast.markets.periods import infer_period
from oilcast.params import Params


@dataclass(frozen=True)
class InputSummary:
    name: str
    file: str
    role: str  # a series' role, or "curve"
    frequency: str
    rows: int
    first: dt.date
    last: dt.date
    value: float  # the last value; of a curve, the nearest contract's
    unit: str | None


def summarize_inputs(snapshot: Snapshot, params: Params) -> tuple[list[InputSummary], list[OilcastError]]:
    """Load every input, in the order of their names. One that cannot be loaded gives an error instead."""
    names = {*snapshot, *(market + CURVE_SUFFIX for market in snapshot.list_curve_candidates())}
    summaries, errors = [], []
    for name in sorted(names):
        try:
            if summary := _summarize_input(snapshot, name, params):
                summaries.append(summary)
        except OilcastError as error:
            errors.append(error)
    return summaries, errors


def _summarize_input(snapshot: Snapshot, name: str, params: Params) -> InputSummary | None:
    """None for a curve that is not used. An event list is described by its daily indicator."""
    if name in snapshot:
        series_params, values = params.get_series(name), snapshot[name]
        role: str = series_params.role
    else:
        market = name.removesuffix(CURVE_SUFFIX)
        if (curve := snapshot.curves.get(market)) is None:
            return None
        series_params, role = params.get_series(market), "curve"
        values = pd.Series(curve.settlements[:, 0], pd.DatetimeIndex(curve.dates))
    file = snapshot.files[name].name if name in snapshot.files else ""
    frequency = "events" if series_params.is_event else infer_period(values)
    first, last = (date.date() for date in values.index[[0, -1]])
    return InputSummary(
        name, file, role, frequency, len(values), first, last, values.iloc[-1], series_params.unit
    )
