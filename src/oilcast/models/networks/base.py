"""What all torch models share: the validation split, seeding, and weights stored as arrays."""

from abc import abstractmethod
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.learner import Learner
from oilcast.models.networks.stopping import EarlyStopping
from oilcast.params.base import Probability
from oilcast.runtime.console import print_note

if TYPE_CHECKING:
    from torch import nn

    from oilcast.models.networks.member import Examples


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

    def split_examples(self, history: History, rows: np.ndarray) -> tuple[Examples, Examples]:
        """Fit the scalers, and return the training and the validation examples."""
        import torch

        split = int(np.clip(len(rows) * (1 - self.settings.validation), 1, len(rows) - 1))
        self.fit_scalers(history, rows[:split])
        inputs, targets = self.build_inputs(history).astype(np.float32), self.build_targets(history)
        training, validation = (
            tuple(
                torch.as_tensor(array, dtype=torch.float32)
                for array in self.build_examples(inputs, targets, subset)
            )
            for subset in (rows[:split], rows[split:])
        )
        if not (len(training[0]) and len(validation[0])):
            raise FitError(
                f"validation={self.settings.validation} with leads={list(self.settings.leads)} leaves no "
                f"training or no validation example among {len(rows)} rows. Change either setting."
            )
        return training, validation

    def keep_best_weights(self, stopping: EarlyStopping) -> None:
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

    if not torch.cuda.is_available():
        return "cpu"
    try:
        # `is_available` is also true for a card that this build of torch has no kernels for.
        torch.ones(1, device="cuda").exp().item()
    except RuntimeError as error:
        print_note(f"Training on the CPU, because the GPU failed: {str(error).partition('\n')[0]}")
        return "cpu"
    return "cuda"


@contextmanager
def isolate_torch(seed: int, device: str = "cpu") -> Generator[None]:
    """Until exit, seed torch and give each kernel one thread, which is deterministic and faster here."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(torch.random.fork_rng([0] if device == "cuda" else [], device_type="cuda"))
        # torch.manual_seed would format a stack trace for each kind of accelerator, at 3 ms per call.
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            stack.enter_context(
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            )
            torch.cuda.manual_seed(seed)
        yield
