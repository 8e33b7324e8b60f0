"""One network of a batch, with its own examples, random numbers and early stopping."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from oilcast.models.networks.layers import EncoderHead
from oilcast.models.networks.stopping import EarlyStopping

type Examples = tuple[Tensor, ...]  # tensors with one entry per example


class Minibatch(NamedTuple):
    indices: Tensor  # of training examples
    mask: Tensor | None  # for dropout: one per sequence, since one per step costs as much as the LSTM


@dataclass(eq=False)
class Member:
    network: EncoderHead
    settings: Any
    training: Examples  # sequences, targets and weights
    validation: Examples
    stopping: EarlyStopping
    generator: torch.Generator  # on the CPU, so that every device gets the same minibatches
    is_active: bool = True
    error: Exception | None = None

    @property
    def minibatch_count(self) -> int:
        return math.ceil(len(self.training[0]) / max(1, self.settings.batch_size // self.settings.stride))

    def iter_minibatches(self) -> Iterator[Minibatch]:
        """Yield one epoch."""
        order = torch.randperm(len(self.training[0]), generator=self.generator)
        keep_rate = 1 - self.settings.dropout
        for indices in order.tensor_split(self.minibatch_count):
            mask = None
            if keep_rate < 1:
                mask = torch.empty(len(indices), 1, self.network.encoded_size)
                mask.bernoulli_(keep_rate, generator=self.generator).div_(keep_rate)
            yield Minibatch(indices, mask)
