"""The model contract: fit on a history, then predict from many origins."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oilcast.features.history import History
from oilcast.models.epochs import EpochCallback
from oilcast.params.base import Strict
from oilcast.params.series import SeriesParams

MAX_RECURSIVE_STEPS = 21  # after that, a recursive forecast only compounds the sample mean


@dataclass(frozen=True)
class Steps:
    """Forecasts of a series' next returns: a row for each origin and a column for each step.

    Columns may stop short, or be a single vector: later steps then have the futures curve's drift, and a
    volatility that decays to its long-run level.

    Without `volatility` this is a point forecast, and gets its distribution from the model's earlier errors.
    `shape` holds the first step's quantiles at LEVELS, less the mean and over the volatility, once or for
    each origin; without it the shape of past errors is used.
    `median_weight`, from 0 to 1, is how far `mean` sets the median instead of the mean.
    """

    mean: np.ndarray
    volatility: np.ndarray | None = None
    shape: np.ndarray | None = None
    median_weight: np.ndarray | None = None


class Model[SettingsT: Strict = Any](ABC):
    """The public attributes that `fit` sets are saved without pickle, and restored before `predict`.

    For type checking, name the settings: `class Garch(Model["Garch.Settings"])`.
    """

    class Settings(Strict):
        pass

    space: ClassVar[dict[str, Any]] = {}  # the default search space, written as in params.yaml
    uses_features: ClassVar[bool] = True  # if False, it gets only the drivers that `uses_driver` asks for
    uses_curve: ClassVar[bool] = False  # if True, it gets `history.curve`, and a revised curve refits it
    follows_curve: ClassVar[bool] = True  # without `uses_curve`: the curve's drift follows its own steps
    replays: ClassVar[bool] = True  # False if predicting from every past origin would take too long
    extrapolates: ClassVar[bool] = False  # True if `predict` accepts more steps than `fit` was given

    def __init__(self, settings: SettingsT, seed: int) -> None:
        self.settings = settings
        self.seed = seed
        self.curves: dict[str, list[float]] = {}  # losses by epoch
        self.importance: dict[str, float] = {}  # by feature
        self._on_epoch: EpochCallback | None = None

    @abstractmethod
    def fit(self, history: History, steps: int) -> None:
        """Learn from all of `history`. `predict` is asked for at most `steps`."""

    @abstractmethod
    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        """Forecast from each of the rows `origins`, using no row after it."""

    def uses_driver(self, name: str, series_params: SeriesParams) -> bool:
        """A driver that is not used is not part of the model spec, so their revisions cause no refit."""
        return self.uses_features

    def list_causes(self) -> tuple[str, ...]:
        """The groups of inputs that `predict_without` can neutralise, in the order to report them."""
        return ()

    def predict_without(self, history: History, origins: np.ndarray, steps: int, causes: Set[str]) -> Steps:
        """`predict` with these groups of inputs at neutral values."""
        return self.predict(history, origins, steps)

    def watch(self, on_epoch: EpochCallback | None) -> None:
        """Set the callback that receives each epoch's losses."""
        self._on_epoch = on_epoch


def normalize_importance(names: list[str], weights: np.ndarray) -> dict[str, float]:
    """Weights as an `importance`: absolute, and adding up to one."""
    magnitudes = np.abs(np.asarray(weights, dtype=float))
    return dict(zip(names, (magnitudes / (magnitudes.sum() or 1)).tolist(), strict=True))
