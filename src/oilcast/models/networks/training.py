"""Training of a user's LightningModule."""

import copy
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from oilcast.errors import FitError
from oilcast.models.networks.member import Examples
from oilcast.models.networks.stopping import EarlyStopping
from oilcast.models.networks.trainer import copy_weights, create_trainer, isolate_lightning

VALIDATION_METRIC = "val_loss"


class TensorBatches:
    """Batches of tensors that stay on their device. A DataLoader would cost more than the training step."""

    def __init__(self, examples: Examples, batch_size: int, shuffle: bool = True) -> None:
        self.examples, self.shuffle = examples, shuffle
        self.batch_count = math.ceil(len(examples[0]) / batch_size)

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[Examples]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.examples[0]))
        for indices in order.to(self.examples[0].device).tensor_split(self.batch_count):
            yield tuple(tensor.index_select(0, indices) for tensor in self.examples)


class EarlyStoppingCallback(pl.callbacks.EarlyStopping):
    """Monitors the `val_loss` that a module logs, or else the loss of its forecasts.

    Lightning calls a subclass of its own EarlyStopping last, after the module's hooks have logged.
    """

    def __init__(self, stopping: EarlyStopping, validation: Examples) -> None:
        super().__init__(VALIDATION_METRIC)
        self.stopping, self.validation = stopping, validation
        self.batch_losses: list[Tensor] = []
        self.logged: dict[str, Tensor] = {}  # as of the previous epoch

    @property
    def state_key(self) -> str:
        return "oilcast"

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if outputs and "loss" in outputs:  # a module with manual optimization returns none
            self.batch_losses.append(outputs["loss"].detach())

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not trainer.sanity_checking:
            self._record_validation(pl_module, trainer.callback_metrics.get(VALIDATION_METRIC))

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Lightning keeps a metric's last value, so only a new tensor was logged in this epoch.
        previous, self.logged = self.logged, dict(trainer.callback_metrics)
        logged = {name: value for name, value in self.logged.items() if value is not previous.get(name)}
        if not trainer.enable_validation and (
            VALIDATION_METRIC in logged or VALIDATION_METRIC not in previous
        ):
            self._record_validation(pl_module, logged.get(VALIDATION_METRIC))
        metrics = {name: value.item() for name, value in logged.items() if name != "validation"}
        if self.batch_losses:
            metrics["train"] = torch.stack(self.batch_losses).mean().item()
            self.batch_losses.clear()
        trainer.should_stop |= self.stopping.finish_epoch(metrics)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not self.stopping.best_weights:  # training ended before the first validation
            self._record_validation(pl_module, None)

    def _record_validation(self, module: nn.Module, loss: Tensor | None) -> None:
        loss = self._compute_forecast_loss(module) if loss is None else loss
        self.stopping.record_validation(loss.item(), partial(copy_weights, module))

    def _compute_forecast_loss(self, module: nn.Module) -> Tensor:
        windows, targets = self.validation
        modes = [(layer, layer.training) for layer in module.modules()]
        mean, *deviation = predict_moments(module.eval(), windows, targets.shape[1])
        for layer, is_training in modes:
            layer.training = is_training
        if deviation:
            return nn.functional.gaussian_nll_loss(mean, targets, deviation[0] ** 2)
        return nn.functional.mse_loss(mean, targets)


def train_module(
    module: pl.LightningModule,
    training: Examples,
    validation: Examples,
    stopping: EarlyStopping,
    device: str,
    trainer_options: Mapping[str, Any],
) -> None:
    if not isinstance(module, pl.LightningModule):
        raise FitError(
            f"build_module returned a {type(module).__name__}; expected a pytorch_lightning.LightningModule. "
            "Import it from pytorch_lightning, not lightning. For a plain torch module, subclass Network."
        )
    if "max_epochs" in trainer_options:
        raise FitError("trainer_options cannot contain max_epochs. Use the setting `epochs`.")
    training, validation = (tuple(tensor.to(device) for tensor in part) for part in (training, validation))
    callbacks = copy.deepcopy(trainer_options.get("callbacks") or [])
    callbacks = [callbacks] if isinstance(callbacks, pl.Callback) else list(callbacks)
    callbacks.append(EarlyStoppingCallback(stopping, validation))
    batch_size, has_validation_step = stopping.settings.batch_size, is_overridden("validation_step", module)
    options = {**trainer_options, "max_epochs": stopping.settings.epochs, "callbacks": callbacks}
    with isolate_lightning():
        create_trainer(device, **options).fit(
            module,
            TensorBatches(training, batch_size),
            TensorBatches(validation, batch_size, shuffle=False) if has_validation_step else None,
        )


def predict_moments(module: nn.Module, windows: Tensor, output_size: int) -> list[Tensor]:
    """Return a user's module's mean, and its standard deviation if it gives one."""
    with torch.no_grad():
        outputs = module(windows)
    moments = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    expected = (len(windows), output_size)
    shapes = [
        tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__ for values in moments
    ]
    if len(moments) > 2 or any(shape != expected for shape in shapes):
        raise FitError(
            f"forward returned {', '.join(map(str, shapes))}; expected the mean, or a tuple of the mean and "
            f"the standard deviation, as tensors of shape {expected}."
        )
    return moments
