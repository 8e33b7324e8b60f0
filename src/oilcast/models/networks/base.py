"""What all torch models share: the validation split, seeding, and weights stored as arrays."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.learner import Learner
from oilcast.params.base import Probability

if TYPE_CHECKING:
    from torch import nn

    from oilcast.models.networks.training import EarlyStopping, Examples


class TorchModel(Learner):
    class Settings(Learner.Settings):
        window: PositiveInt = 20
        batch_size: PositiveInt = 2048  # in forecasts
        epochs: PositiveInt = 60
        patience: PositiveInt = 2
        min_gain: NonNegativeFloat = 5e-4  # the smallest decrease in validation loss that resets patience
        validation: Probability = 0.15

    _module: nn.Module | None = None

    @abstractmethod
    def create_module(self) -> nn.Module: ...

    @abstractmethod
    def build_examples(
        self, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def train_module(
        self, module: Any, training: Examples, validation: Examples, stopping: EarlyStopping
    ) -> None: ...

    def fit_rows(self, history: History, rows: np.ndarray, steps: int) -> None:
        import torch

        from oilcast.models.networks.training import EarlyStopping

        split = int(np.clip(len(rows) * (1 - self.settings.validation), 1, len(rows) - 1))
        self.fit_scalers(history, rows[:split])
        inputs, targets = self.build_inputs(history), self.build_targets(history)
        device = get_training_device()
        training, validation = (
            tuple(
                torch.tensor(array, dtype=torch.float32, device=device)
                for array in self.build_examples(inputs, targets, subset)
            )
            for subset in (rows[:split], rows[split:])
        )
        if not (len(training[0]) and len(validation[0])):
            raise FitError(
                f"validation={self.settings.validation} with leads={list(self.settings.leads)} leaves no "
                f"training or no validation example among {len(rows)} rows. Change either setting."
            )
        stopping = EarlyStopping(self.settings, self._on_epoch)
        with isolate_torch(self.seed, device):
            self.train_module(self.create_module(), training, validation, stopping)
        self.curves = stopping.curves
        self.weights = {name: tensor.cpu().numpy() for name, tensor in stopping.best_weights.items()}
        self._module = None

    def load_module(self) -> nn.Module:
        """Return the fitted module, on the CPU and in evaluation mode."""
        import torch

        if self._module is None:
            with isolate_torch(self.seed):
                module = self.create_module()
            module.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
            self._module = module.eval()
        return self._module


@cache
def get_training_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def isolate_torch(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch and use one thread, which is deterministic and faster for small networks, until exit."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(torch.random.fork_rng([0] if device == "cuda" else [], device_type="cuda"))
        # torch.manual_seed would format a stack trace for each kind of accelerator, at 3 ms per call.
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
            torch.cuda.manual_seed(seed)
        yield
