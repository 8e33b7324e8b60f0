"""Encoders and heads as plain torch modules. Their parameter names are a stored format."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from oilcast.errors import FitError
from oilcast.models.levels import LEVELS, compute_student_quantiles

QUANTILE_HEAD_LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


class RecurrentEncoder(nn.Module):
    def __init__(self, cell: type[nn.RNN | nn.LSTM | nn.GRU], input_size: int, settings: Any) -> None:
        super().__init__()
        self.burn_in = settings.window - 1
        self.cell = cell(input_size, settings.hidden, settings.layers, batch_first=True)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.cell(sequences)[0][:, self.burn_in :]


class ConvolutionalEncoder(nn.Module):
    """Convolution, max pooling, and a weighted sum of each filter over the positions of the window."""

    def __init__(self, input_size: int, settings: Any) -> None:
        super().__init__()
        self.kernel_size = min(settings.kernel, settings.window)
        self.pool_size = min(2, settings.window - self.kernel_size + 1)
        position_count = settings.window - self.kernel_size - self.pool_size + 2
        self.filters = nn.ModuleList([nn.Conv2d(input_size, settings.hidden, (1, self.kernel_size))])
        self.places = nn.Parameter(torch.full((settings.hidden, position_count), 1 / position_count))

    def forward(self, sequences: Tensor) -> Tensor:
        # Both convolutions are matrix products: at these sizes, torch's convolution kernels are slower.
        convolution: Any = self.filters[0]
        length = sequences.shape[1] - self.kernel_size + 1
        patches = torch.cat([sequences[:, lag : lag + length] for lag in range(self.kernel_size)], dim=2)
        weight = convolution.weight[:, :, 0].transpose(1, 2).flatten(1)
        # The shape is (filter, sequence, step).
        filtered = torch.addmm(convolution.bias[:, None], weight, patches.flatten(0, 1).T)
        filtered = filtered.relu().unflatten(1, (len(sequences), length))
        if self.pool_size == 2:
            filtered = filtered[..., :-1] + (filtered[..., 1:] - filtered[..., :-1]).relu()  # their maximum
        padding = filtered.shape[2] - self.places.shape[1]
        toeplitz = nn.functional.pad(self.places, (padding, padding)).unfold(1, padding + 1, 1).flip(2)
        return torch.bmm(filtered, toeplitz).permute(1, 2, 0)


class AttentionBlock(nn.Module):
    """Pre-norm self-attention over the last `window` steps, with a learned bias for each head and lag."""

    def __init__(self, settings: Any) -> None:
        super().__init__()
        hidden, self.head_count = settings.hidden, settings.heads
        size = self.head_count * math.ceil(hidden / self.head_count)
        self.attention_input = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3 * size))
        self.attention_output = nn.Linear(size, hidden)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, hidden)
        )
        # Initialized as in ALiBi: each head's attention decays with the lag at a different rate.
        slopes = 0.25 ** torch.arange(self.head_count)
        self.lag_bias = nn.Parameter(-slopes[:, None] * torch.arange(settings.window))

    def forward(self, states: Tensor) -> Tensor:
        steps, window = torch.arange(states.shape[1], device=states.device), self.lag_bias.shape[1]
        lags = steps[:, None] - steps
        bias = self.lag_bias[:, lags.clamp(0, window - 1)].masked_fill(
            (lags < 0) | (lags >= window), -math.inf
        )
        query, key, value = (
            self.attention_input(states).unflatten(2, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        )
        # Written out, because the fused attention kernels have a nondeterministic gradient on a GPU.
        attended = (query / math.sqrt(query.shape[3]) @ key.transpose(2, 3) + bias).softmax(3) @ value
        states = states + self.attention_output(attended.transpose(1, 2).flatten(2))
        return states + self.feedforward(states)


class TransformerEncoder(nn.Module):
    def __init__(self, input_size: int, settings: Any) -> None:
        super().__init__()
        self.burn_in = settings.window - 1
        blocks = [AttentionBlock(settings) for _ in range(settings.layers)]
        self.blocks = nn.Sequential(nn.Linear(input_size, settings.hidden), *blocks)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.blocks(sequences)[:, self.burn_in :]


class SlidingWindowEncoder(nn.Module):
    """Applies a user's encoder to each origin's own window, so that it cannot read a later step."""

    def __init__(self, encoder: nn.Module, window: int) -> None:
        super().__init__()
        self.encoder, self.window = encoder, window

    def forward(self, sequences: Tensor) -> Tensor:
        windows = sequences.unfold(1, self.window, 1).transpose(2, 3).flatten(0, 1).contiguous()
        encoded = self.encoder(windows)
        if not isinstance(encoded, Tensor) or encoded.ndim != 2 or len(encoded) != len(windows):
            actual = (
                f"shape {tuple(encoded.shape)}" if isinstance(encoded, Tensor) else type(encoded).__name__
            )
            raise FitError(
                f"The encoder returned {actual} for inputs of shape {tuple(windows.shape)}; "
                f"expected a tensor of shape ({len(windows)}, size)."
            )
        return encoded.unflatten(0, (len(sequences), -1))


def _create_zero_layer(input_size: int, output_size: int) -> nn.Linear:
    """Initialize with zeros, so that the untrained forecast is no change at the current volatility."""
    layer = nn.Linear(input_size, output_size)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class PointHead(nn.Module):
    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.location = _create_zero_layer(input_size, output_size)

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        return (self.location(encoded),)

    def compute_loss(self, outputs: tuple[Tensor, ...], target: Tensor) -> Tensor:
        return (outputs[0] - target) ** 2


class StudentHead(nn.Module):
    """A location and a log scale for each output, with shared, learned degrees of freedom."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.both = _create_zero_layer(input_size, 2 * output_size)
        self.freedom = nn.Parameter(torch.zeros(()))

    @property
    def nu(self) -> Tensor:
        # Scaled by 10: Adam moves a parameter by about learning_rate per step, and a fit has few steps.
        return 2.05 + softplus(3.5 + 10 * self.freedom)

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        location, log_scale = self.both(encoded).chunk(2, dim=-1)
        return location, (log_scale - 0.25).clamp(-8, 4)

    def compute_loss(self, outputs: tuple[Tensor, ...], target: Tensor) -> Tensor:
        (location, log_scale), nu = outputs, self.nu
        constant = torch.lgamma(nu / 2) - torch.lgamma((nu + 1) / 2) + torch.log(nu * math.pi) / 2
        errors = (target - location) * torch.exp(-log_scale)
        return constant + log_scale + (nu + 1) / 2 * torch.log1p(errors**2 / nu)


class QuantileHead(nn.Module):
    """Quantiles at QUANTILE_HEAD_LEVELS, as a median plus positive increments, so that they cannot cross."""

    levels: Tensor
    initial_increments: Tensor

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.output_size = output_size
        # For each output: the median, a log scale, and a log factor for each increment.
        self.linear = _create_zero_layer(input_size, output_size * (len(QUANTILE_HEAD_LEVELS) + 1))
        increments = np.diff(np.interp(QUANTILE_HEAD_LEVELS, LEVELS, compute_student_quantiles(5.5)))
        for name, values in (("levels", QUANTILE_HEAD_LEVELS), ("initial_increments", increments)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        outputs = self.linear(encoded).unflatten(-1, (self.output_size, -1))
        # Damped by 0.25: the data determine the shape much less precisely than the scale.
        log_factors = (outputs[..., 1:2] + 0.25 * outputs[..., 2:]).clamp(-8, 4)
        offsets = nn.functional.pad((self.initial_increments * log_factors.exp()).cumsum(-1), (1, 0))
        return (outputs[..., :1] + offsets - offsets[..., len(self.levels) // 2, None],)

    def compute_loss(self, outputs: tuple[Tensor, ...], target: Tensor) -> Tensor:
        """Twice the mean pinball loss."""
        errors = target[..., None] - outputs[0]
        return 2 * (errors * (self.levels - (errors < 0).to(errors.dtype))).mean(-1)


type Head = PointHead | StudentHead | QuantileHead

HEADS: dict[str, type[Head]] = {"point": PointHead, "student": StudentHead, "quantile": QuantileHead}
ENCODERS: dict[str, Callable[[int, Any], nn.Module]] = {
    "rnn": partial(RecurrentEncoder, nn.RNN),
    "lstm": partial(RecurrentEncoder, nn.LSTM),
    "gru": partial(RecurrentEncoder, nn.GRU),
    "cnn": ConvolutionalEncoder,
    "transformer": TransformerEncoder,
}


class EncoderHead(nn.Module):
    """Maps sequences of `window - 1 + stride` steps to the outputs at their last `stride` steps."""

    def __init__(self, encoder: nn.Module, encoded_size: int, settings: Any) -> None:
        super().__init__()
        self.encoder, self.encoded_size = encoder, encoded_size
        self.head: Head = HEADS[settings.head](encoded_size, len(settings.leads))

    def forward(self, sequences: Tensor) -> tuple[Tensor, ...]:
        return self.head(self.encoder(sequences))

    def compute_loss(
        self, sequences: Tensor, targets: Tensor, weights: Tensor, dropout_mask: Tensor | None = None
    ) -> Tensor:
        encoded = self.encoder(sequences)
        encoded = encoded if dropout_mask is None else encoded * dropout_mask
        return compute_weighted_loss(self.head, encoded, targets, weights)


def compute_weighted_loss(head: Head, encoded: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return (head.compute_loss(head(encoded), targets) * weights).sum() / weights.sum()
