"""A torch encoder and a LightningModule, each as an oilcast model."""

from typing import Any, ClassVar, Literal

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from oilcast.api import LightningModel, Network


class Mlp(Network):
    class Settings(Network.Settings):
        head: Literal["point", "student", "quantile"] = "student"
        window: int = 5
        learning_rate: float = 0.003

    def build_encoder(self, input_size: int) -> nn.Module:
        size = self.settings.window * input_size
        return nn.Sequential(nn.Flatten(), nn.Linear(size, self.settings.hidden), nn.Tanh())


class GaussianModule(pl.LightningModule):
    def __init__(self, input_size: int, output_size: int, hidden: int, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.gru = nn.GRU(input_size, hidden, batch_first=True)
        self.linear = nn.Linear(hidden, 2 * output_size)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = self.linear(self.gru(windows)[0][:, -1]).chunk(2, dim=1)
        return mean, log_deviation.exp()

    def compute_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        windows, targets = batch
        mean, deviation = self(windows)
        return nn.functional.gaussian_nll_loss(mean, targets, deviation**2)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self.compute_loss(batch)

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self.log("val_loss", self.compute_loss(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate)


class GaussianGru(LightningModel):
    class Settings(LightningModel.Settings):
        window: int = 5
        hidden: int = 8
        learning_rate: float = 0.01

    space: ClassVar[dict[str, Any]] = {
        "hidden": [4, 8, 16],
        "learning_rate": {"low": 0.001, "high": 0.03, "log": True},
    }

    def build_module(self, input_size: int, output_size: int) -> pl.LightningModule:
        return GaussianModule(input_size, output_size, self.settings.hidden, self.settings.learning_rate)
