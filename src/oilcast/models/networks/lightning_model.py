"""A user's LightningModule as a model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.learner import Leads
from oilcast.models.networks.base import TorchModel, isolate_torch

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule

    from oilcast.models.networks.training import EarlyStopping, Examples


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

    def train_module(
        self, module: Any, training: Examples, validation: Examples, stopping: EarlyStopping
    ) -> None:
        from oilcast.models.networks.training import train_lightning_module

        train_lightning_module(module, self.settings, training, validation, stopping, self.trainer_options)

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
