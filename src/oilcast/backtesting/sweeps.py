"""The result of a hyperparameter search, as the pipeline stores it and MLflow records it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NotRequired, Protocol, Self, TypedDict

from oilcast.models.epochs import Epoch
from oilcast.runtime.files import hash_values

type Settings = dict[str, Any]
type TrialOrigin = Literal["default", "random", "grid", "guided"]


class Trial(TypedDict):
    number: int
    settings: Settings
    loss: float | None  # None unless the status is finished
    status: Literal["running", "finished", "stopped", "failed"]
    origin: TrialOrigin
    error: str | None
    metrics: dict[str, float]
    curve: list[float]  # the best validation loss so far, by epoch
    # Sweeps that earlier releases stored lack these, and outputs/tune/ omits the times.
    curves: NotRequired[dict[str, list[float]]]  # each metric of Epoch, by epoch
    start_time: NotRequired[float]  # in Unix seconds
    end_time: NotRequired[float]


@dataclass(frozen=True)
class Sweep:
    """One model's search on one market. Fields can also be read by key: `sweep["best"]`."""

    model: str
    market: str
    sampling: str = "daily"
    score: str = "crps"  # the name of the loss
    folds: list[int] = field(default_factory=list)  # validation years; for a study, the fold count
    fixed: Settings = field(default_factory=dict)  # settings that all trials share
    study: str | None = None
    label: str = ""  # distinguishes a study's searches of one model
    key: str = ""  # the search's hash; empty if no search was possible
    sampler: str = ""
    seed: int = 0
    trials: list[Trial] = field(default_factory=list)
    best_trial: int | None = None
    best: Settings = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)  # by setting
    reason: str | None = None  # why there is no best trial

    @property
    def title(self) -> str:
        return self.label or f"{self.market} {self.model}"

    @property
    def is_tuned(self) -> bool:
        """False if there was no trial or every trial failed, so that the default settings apply."""
        return bool(self.best)

    def describe_result(self) -> str:
        if self.best_trial is None:
            return self.reason or "The search is incomplete."
        best, default = self.trials[self.best_trial]["loss"] or 0.0, self.trials[0]["loss"]
        text = f"The best is trial {self.best_trial}, with {self.score.upper()} {best:#.5g}"
        if self.best_trial == 0:
            return f"{text}: no trial improved on the defaults."
        if default:
            text += f" against {default:#.5g} for the defaults ({best / default - 1:+.2%})"
        return f"{text}. It was selected on the same data, so this score is optimistic."

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def to_dict(self) -> dict[str, Any]:
        """Omits the trials' times, so that a repeated search gives the same file."""
        values = asdict(self)
        for trial in values["trials"]:
            trial.pop("start_time", None)
            trial.pop("end_time", None)
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**values)


class SweepListener(Protocol):
    """Receives a sweep's progress in the process that started it. A trial that is retried starts again."""

    def start_trial(self, sweep: Sweep, trial: Trial) -> None:
        return

    def record_epoch(self, sweep: Sweep, number: int, epoch: Epoch) -> None:
        return

    def finish_trial(self, sweep: Sweep, trial: Trial) -> None: ...


def get_table_key(search_key: str, trial_number: int) -> str:
    """Return the cache key of a trial's forecast table."""
    return hash_values("table", search_key, trial_number)
