"""A batch of trials, evaluated on a worker."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol, runtime_checkable

from oilcast.backtesting.sweeps import Settings
from oilcast.models.epochs import Epoch
from oilcast.runtime.failures import describe_error

type Report = Callable[[float | Epoch], None]  # takes an epoch, or only its validation loss
# The loss, or a mapping of metrics that includes "loss" and may include "table", a Parquet file's content.
type Score = float | Mapping[str, Any]
type Objective = Callable[[Settings, Report], Score]


@runtime_checkable
class BatchObjective(Protocol):
    def evaluate_batch(
        self, settings: Sequence[Settings], reports: Sequence[Report]
    ) -> Sequence[Score | Exception]: ...


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "stopped", "failed"]
    loss: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    table: bytes | None = None
    error: str | None = None
    start_time: float | None = None  # None if the worker did not report it
    end_time: float = field(default_factory=time.time)


def run_trials(
    objective: Objective, settings: Mapping[int, Settings], on_epoch: Callable[[int, Epoch], None]
) -> dict[int, Outcome]:
    """Return the outcomes. All arguments and results are keyed by trial number."""
    start_time, epoch_counts = time.time(), dict.fromkeys(settings, 0)

    def report_epoch(number: int, epoch: float | Epoch) -> None:
        if not isinstance(epoch, Epoch):
            epoch = Epoch(epoch_counts[number], {"validation": float(epoch)})
        epoch_counts[number] += 1
        on_epoch(number, epoch)

    reports = [partial(report_epoch, number) for number in settings]
    try:
        if isinstance(objective, BatchObjective):
            scores = objective.evaluate_batch(list(settings.values()), reports)
        else:
            scores = list(map(objective, settings.values(), reports, strict=True))
    except Exception as error:
        scores = [error] * len(settings)
    return {number: _to_outcome(score, start_time) for number, score in zip(settings, scores, strict=True)}


def _to_outcome(score: Score | Exception, start_time: float) -> Outcome:
    if isinstance(score, Exception):
        return Outcome("failed", error=describe_error(score), start_time=start_time)
    try:
        metrics: dict[str, Any] = dict(score) if isinstance(score, Mapping) else {"loss": score}
        loss, table = float(metrics.pop("loss")), metrics.pop("table", None)
        metrics = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
    except (KeyError, TypeError, ValueError) as error:
        return _to_outcome(error, start_time)
    if not math.isfinite(loss):
        message = f"The objective returned loss={loss}; expected a finite number."
        return Outcome("failed", error=message, start_time=start_time)
    return Outcome("finished", loss, metrics, table, start_time=start_time)
