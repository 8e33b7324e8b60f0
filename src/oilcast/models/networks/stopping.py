"""Early stopping, with the learning curves and the best weights of one fit."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from oilcast.errors import FitError
from oilcast.models.epochs import Epoch, EpochCallback


class EarlyStopping:
    """Stops after `patience` validated epochs without improvement."""

    def __init__(self, settings: Any, on_epoch: EpochCallback | None) -> None:
        self.settings, self.on_epoch = settings, on_epoch
        self.curves: dict[str, list[float]] = {"train": [], "validation": []}
        self.epoch_count = 0
        self.best_weights: dict[str, Any] = {}
        self._best_loss = math.inf
        self._epoch_losses: list[float] = []

    def record_validation(self, loss: float, copy_weights: Callable[[], dict[str, Any]]) -> None:
        """Call this for each validation, of which an epoch may have none or several."""
        if not math.isfinite(loss):
            raise FitError(
                f"Training diverged: the validation loss is {loss} in epoch {self.epoch_count + 1}. "
                "Lower the learning rate."
            )
        self._epoch_losses.append(loss)
        if loss <= self._best_loss:
            self._best_loss, self.best_weights = loss, copy_weights()

    def finish_epoch(self, metrics: Mapping[str, float]) -> bool:
        """Return whether training should stop."""
        losses, self._epoch_losses = self._epoch_losses, []
        metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        if losses:
            metrics["validation"] = min(losses)
        for name, value in metrics.items():
            self.curves.setdefault(name, []).append(value)
        self.epoch_count += 1
        if self.on_epoch:
            self.on_epoch(Epoch(self.epoch_count - 1, metrics))
        curve, patience = self.curves["validation"], self.settings.patience
        recent, earlier = curve[-patience:], curve[:-patience]
        has_stalled = bool(earlier) and min(recent) > min(earlier) - self.settings.min_gain
        return has_stalled or self.epoch_count >= self.settings.epochs
