"""Models made of an encoder and a head. A sequence yields `stride` forecasts, each after `window` steps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.levels import QUANTILE_WEIGHTS, compute_student_quantiles, interpolate_quantiles
from oilcast.models.networks.base import TorchModel, get_training_device, isolate_torch
from oilcast.models.networks.stopping import EarlyStopping
from oilcast.runtime.executors import count_threads

if TYPE_CHECKING:
    from torch import nn

    from oilcast.models.networks.layers import EncoderHead

type HeadName = Literal["point", "student", "quantile"]


class Network(TorchModel):
    """Subclass this and define `build_encoder` to train your own encoder with a built-in head."""

    class Settings(TorchModel.Settings):
        head: HeadName = "point"
        hidden: PositiveInt = 16
        layers: PositiveInt = 1
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
        stride: PositiveInt = 32  # 1 gives ordinary sliding windows, at many times the cost
        learning_rate: PositiveFloat = 0.012
        weight_decay: NonNegativeFloat = 1e-4

    space: ClassVar[dict[str, Any]] = {
        "hidden": {"low": 8, "high": 96, "log": True},
        "dropout": {"low": 0.0, "high": 0.5},
        "learning_rate": {"low": 0.001, "high": 0.03, "log": True},
    }
    encoder: ClassVar[str | None] = None  # the name of a built-in encoder
    _is_deferred = False

    def build_encoder(self, input_size: int) -> nn.Module | None:
        """Return a module that maps windows of shape (batch, window, input_size) to (batch, any size)."""
        return None

    def create_module(self) -> EncoderHead:
        import torch

        from oilcast.models.networks.layers import ENCODERS, EncoderHead, SlidingWindowEncoder

        settings, input_size = self.settings, len(self.names)
        if (custom := self.build_encoder(input_size)) is not None:
            encoder = SlidingWindowEncoder(custom, settings.window)
            with torch.no_grad():
                encoded_size = encoder.eval()(torch.zeros(1, settings.window, input_size)).shape[-1]
            return EncoderHead(encoder.train(), encoded_size, settings)
        if self.encoder is None:
            raise FitError(f"{type(self).__name__}.build_encoder(input_size) must return a torch module.")
        return EncoderHead(ENCODERS[self.encoder](input_size, settings), settings.hidden, settings)

    def build_examples(
        self, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return the sequences, their targets, and the weight of each target."""
        sequences, positions = self._build_sequences(inputs, rows)
        aligned = np.full((len(sequences), self.settings.stride, targets.shape[1]), np.nan)
        aligned[positions] = targets[rows]
        # A block's overlapping targets have the total weight of its non-overlapping ones.
        return sequences, np.nan_to_num(aligned), ~np.isnan(aligned) / self.block_sizes

    def defer_training(self) -> None:
        """Make `fit` only prepare the network, for `train_together`."""
        self._is_deferred = True

    def fit_rows(self, history: History, rows: np.ndarray, steps: int) -> None:
        import torch

        from oilcast.models.networks.batch import train_members
        from oilcast.models.networks.member import Member

        examples, device = self.split_examples(history, rows), get_training_device()
        stopping = EarlyStopping(self.settings, self._on_epoch)
        with isolate_torch(self.seed, device):
            network, generator = self.create_module(), torch.default_generator
            # Alone, it shares the global generator with a user's encoder. The draws are the same.
            generator = generator.clone_state() if self._is_deferred else generator
            self._member = Member(network, self.settings, *examples, stopping, generator)
            if not self._is_deferred:
                train_members([self._member], device)
                if error := self._finish_training():
                    raise error

    def _finish_training(self) -> Exception | None:
        from oilcast.models.networks.layers import StudentHead

        member = vars(self).pop("_member")
        if member.error is None:
            self.keep_best_weights(member.stopping)
            member.network.load_state_dict(member.stopping.best_weights)
            head = member.network.head
            self.nu = head.nu.item() if isinstance(head, StudentHead) else None
            self.shape = compute_student_quantiles(self.nu) if self.nu else None
        return member.error

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        location, deviation, shape = self._compute_moments(self._run_module(history, origins))
        if self.settings.target != "levels":
            location = location / np.sqrt(self.block_sizes)  # shrinks drifts estimated from few outcomes
        mean = self.to_step_means(location, history, origins)
        if deviation is None:
            return Steps(mean)
        return Steps(mean, self.to_step_volatility(deviation, history, origins), shape)

    def _run_module(self, history: History, origins: np.ndarray) -> list[np.ndarray]:
        import torch

        from oilcast.models.networks.layers import SlidingWindowEncoder

        sequences, positions = self._build_sequences(self.build_inputs(history), origins)
        module = self.load_module()
        # In float64 a forecast does not depend on the batch's size. A user's encoder may assume float32.
        dtype = torch.float32 if isinstance(module.encoder, SlidingWindowEncoder) else torch.float64
        with isolate_torch(self.seed), torch.no_grad():
            outputs = module.to(dtype)(torch.tensor(sequences, dtype=dtype))
        return [output.double().numpy()[positions] for output in outputs]

    def _compute_moments(
        self, outputs: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return each block's mean and standard deviation, and the first step's standardized quantiles."""
        from oilcast.models.networks.layers import QUANTILE_HEAD_LEVELS

        if self.nu:
            return outputs[0], np.exp(outputs[1]) * np.sqrt(self.nu / (self.nu - 2)), self.shape
        if self.settings.head == "point":
            return outputs[0], None, None
        quantiles = interpolate_quantiles(outputs[0], QUANTILE_HEAD_LEVELS)
        mean = quantiles @ QUANTILE_WEIGHTS
        centered = quantiles - mean[..., None]
        deviation = np.sqrt(centered**2 @ QUANTILE_WEIGHTS)
        return mean, deviation, centered[:, 0] / deviation[:, :1]

    def _build_sequences(
        self, inputs: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Return the sequences that contain `rows`, and each row's (sequence, step). They align to row 0."""
        stride, burn_in = self.settings.stride, self.settings.window - 1
        sequence_ids, sequence_indices = np.unique(rows // stride, return_inverse=True)
        padded = np.pad(inputs, ((burn_in, stride), (0, 0)))
        sequences = padded[sequence_ids[:, None] * stride + np.arange(burn_in + stride)]
        return sequences, (sequence_indices, rows % stride)


def train_together(models: Sequence[Network]) -> list[Exception | None]:
    """Train networks whose training was deferred, as one batch. Return each one's error, if it failed."""
    if not models:
        return []
    from oilcast.models.networks.batch import train_members

    device = get_training_device()
    try:
        with isolate_torch(0, device):
            train_members([model._member for model in models], device, count_threads())
    except RuntimeError as error:  # such as a lack of GPU memory
        return [error] * len(models)
    return [model._finish_training() for model in models]


class Rnn(Network):
    class Settings(Network.Settings):
        # On a CPU, torch has a fused kernel only for the LSTM, so each step costs more here.
        window: PositiveInt = 10
        stride: PositiveInt = 16

    encoder = "rnn"


class Lstm(Network):
    encoder = "lstm"


class Gru(Rnn):
    encoder = "gru"


class Cnn(Network):
    class Settings(Network.Settings):
        kernel: PositiveInt = 3

    encoder = "cnn"


class Transformer(Network):
    class Settings(Network.Settings):
        heads: PositiveInt = 2  # attention heads
        learning_rate: PositiveFloat = 0.004

    encoder = "transformer"


class StudentLstm(Lstm):
    class Settings(Network.Settings):
        head: HeadName = "student"


class QuantileLstm(Lstm):
    class Settings(Network.Settings):
        head: HeadName = "quantile"
