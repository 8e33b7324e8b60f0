"""Training with Lightning: of an encoder with a head, or of a user's LightningModule."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from oilcast.errors import FitError
from oilcast.models.networks.layers import EncoderHead
from oilcast.models.networks.optimizer import FusedAdamW

type Examples = tuple[Tensor, ...]  # tensors with one entry per example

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


class EarlyStopping:
    """Records the losses and the best weights, and stops after `patience` epochs without improvement."""

    def __init__(self, settings: Any, on_epoch: Callable[[float], None] | None) -> None:
        self.settings, self.on_epoch = settings, on_epoch
        self.curves: dict[str, list[float]] = {"train": [], "validation": []}
        self.batch_losses: list[Tensor] = []
        self.best_weights: dict[str, Tensor] = {}

    def finish_epoch(self, module: nn.Module, validation_loss: float) -> bool:
        """Return whether training should stop."""
        curve, patience = self.curves["validation"], self.settings.patience
        if not math.isfinite(validation_loss):
            raise FitError(
                f"Training diverged: the validation loss is {validation_loss} in epoch {len(curve) + 1}. "
                "Lower the learning rate."
            )
        curve.append(validation_loss)
        if self.batch_losses:  # a module with manual optimization returns none
            self.curves["train"].append(torch.stack(self.batch_losses).mean().item())
            self.batch_losses.clear()
        if validation_loss == min(curve):
            self.best_weights = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        if self.on_epoch:
            self.on_epoch(min(curve))
        recent, earlier = curve[-patience:], curve[:-patience]
        return bool(earlier) and min(recent) > min(earlier) - self.settings.min_gain


class NetworkModule(pl.LightningModule):
    def __init__(
        self, network: EncoderHead, settings: Any, validation: Examples, stopping: EarlyStopping
    ) -> None:
        super().__init__()
        self.network, self.settings, self.validation, self.stopping = network, settings, validation, stopping

    def compute_loss(self, examples: Examples) -> Tensor:
        sequences, targets, weights = examples
        losses = self.network.head.compute_loss(self.network(sequences), targets)
        return (losses * weights).sum() / weights.sum()

    def training_step(self, batch: Examples) -> Tensor:
        loss = self.compute_loss(batch)
        self.stopping.batch_losses.append(loss.detach())
        return loss

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def on_train_epoch_end(self) -> None:
        # One forward pass is several times faster than Lightning's validation loop.
        self.network.eval()
        with torch.no_grad():
            loss = self.compute_loss(self.validation).item()
        self.network.train()
        self.trainer.should_stop = self.stopping.finish_epoch(self.network, loss)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return FusedAdamW(self.parameters(), self.settings.learning_rate, self.settings.weight_decay)


class EarlyStoppingCallback(pl.Callback):
    """Monitors a user's module: its logged `val_loss`, or else the loss of its forecasts."""

    def __init__(self, stopping: EarlyStopping, validation: Examples) -> None:
        self.stopping, self.validation = stopping, validation

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if outputs and "loss" in outputs:
            self.stopping.batch_losses.append(outputs["loss"].detach())

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        loss = trainer.callback_metrics.get(VALIDATION_METRIC)
        if loss is None:
            loss = self._compute_forecast_loss(module)
        trainer.should_stop |= self.stopping.finish_epoch(module, loss.item())

    def _compute_forecast_loss(self, module: nn.Module) -> Tensor:
        windows, targets = self.validation
        modes = [(layer, layer.training) for layer in module.modules()]
        mean, *deviation = predict_moments(module.eval(), windows, targets.shape[1])
        for layer, is_training in modes:
            layer.training = is_training
        if deviation:
            return nn.functional.gaussian_nll_loss(mean, targets, deviation[0] ** 2)
        return nn.functional.mse_loss(mean, targets)


def train_network(
    network: EncoderHead, settings: Any, training: Examples, validation: Examples, stopping: EarlyStopping
) -> None:
    """Leaves the network with its best weights."""
    batches = TensorBatches(training, max(1, settings.batch_size // settings.stride))
    with _silence_lightning():
        trainer = copy.deepcopy(_get_trainer_prototype(training[0].device.type))
        trainer.fit_loop.max_epochs = settings.epochs
        trainer.fit(NetworkModule(network, settings, validation, stopping), batches)
    network.load_state_dict(stopping.best_weights)


def train_lightning_module(
    module: pl.LightningModule,
    settings: Any,
    training: Examples,
    validation: Examples,
    stopping: EarlyStopping,
    trainer_options: Mapping[str, Any],
) -> None:
    if not isinstance(module, pl.LightningModule):
        raise FitError(
            f"build_module returned a {type(module).__name__}; expected a pytorch_lightning.LightningModule. "
            "Import it from pytorch_lightning, not lightning. For a plain torch module, subclass Network."
        )
    callbacks = [
        *copy.deepcopy(trainer_options.get("callbacks", [])),
        EarlyStoppingCallback(stopping, validation),
    ]
    options = {**trainer_options, "max_epochs": settings.epochs, "callbacks": callbacks}
    has_validation_step = is_overridden("validation_step", module)
    with _silence_lightning():
        _create_trainer(training[0].device.type, **options).fit(
            module,
            TensorBatches(training, settings.batch_size),
            TensorBatches(validation, settings.batch_size, shuffle=False) if has_validation_step else None,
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


def _create_trainer(accelerator: str, **options: Any) -> pl.Trainer:
    defaults: dict[str, Any] = {
        "accelerator": accelerator,
        "devices": 1,
        # A fit is one process. Without this, Lightning treats a Slurm job's tasks as its own ranks.
        "plugins": [LightningEnvironment()],
        "num_sanity_val_steps": 0,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return pl.Trainer(**defaults | options)


# Fits copy this Trainer, because the constructor scans every installed package for entry points.
_get_trainer_prototype = cache(_create_trainer)


@contextmanager
def _silence_lightning() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        yield
