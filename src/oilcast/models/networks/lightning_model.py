"""A user's LightningModule as a model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.learner import Leads
from oilcast.models.networks.base import TorchModel, get_training_device, isolate_torch
from oilcast.models.networks.stopping import EarlyStopping

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule


class LightningModel(TorchModel):
    """Subclass this and define `build_module` to train a LightningModule with its own loss and optimizer."""

    class Settings(TorchModel.Settings):
        leads: Leads = (1,)
        batch_size: PositiveInt = 256

    trainer_options: ClassVar[dict[str, Any]] = {}  # arguments of Trainer, such as gradient_clip_val

    @abstractmethod
    def build_module(self, input_size: int, output_size: int) -> LightningModule:
        """Return a new module, whose batches are (windows, targets).

        Their shapes are (batch, window, input_size) and (batch, output_size). `forward(windows)` returns
        the targets' mean, or a tuple of their mean and standard deviation.
        """

    def create_module(self) -> LightningModule:
        return self.build_module(len(self.names), len(self.settings.leads))

    def build_examples(
        self, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        rows = rows[~np.isnan(targets[rows]).any(axis=1)]
        return self._build_windows(inputs, rows), targets[rows]

    def fit_rows(self, history: History, rows: np.ndarray, steps: int) -> None:
        from oilcast.models.networks.training import train_module

        examples, device = self.split_examples(history, rows), get_training_device()
        stopping = EarlyStopping(self.settings, self._on_epoch)
        with isolate_torch(self.seed, device):
            train_module(self.create_module(), *examples, stopping, device, self.trainer_options)
        self.keep_best_weights(stopping)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        import torch

        from oilcast.models.networks.training import predict_moments

        windows = torch.tensor(self._build_windows(self.build_inputs(history), origins), dtype=torch.float32)
        module = self.load_module()
        with isolate_torch(self.seed):
            moments = predict_moments(module, windows, len(self.settings.leads))
        mean, *deviation = (values.double().numpy() for values in moments)
        volatility = self.to_step_volatility(deviation[0], history, origins) if deviation else None
        return Steps(self.to_step_means(mean, history, origins), volatility)

    def _build_windows(self, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        window = self.settings.window
        return np.pad(inputs, ((window - 1, 0), (0, 0)))[rows[:, None] + np.arange(window)]
