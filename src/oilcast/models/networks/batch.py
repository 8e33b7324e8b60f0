"""Several networks as one LightningModule: each training step advances all of them by one minibatch."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from oilcast.models.networks.member import Member, Minibatch
from oilcast.models.networks.stack import StackedNetworks, find_stacks
from oilcast.models.networks.trainer import copy_weights, create_trainer, isolate_lightning

STACKING_DEVICES = {"cuda"}  # a CPU is limited by arithmetic, not by the number of kernel launches
# Fits copy this Trainer, because the constructor scans every installed package for entry points.
_get_trainer_prototype = cache(create_trainer)


class SeparateNetworks(nn.Module):
    """Runs each network's own kernels, so that its weights do not depend on the others even by rounding."""

    def __init__(self, members: Sequence[Member], device: str, map_members: Callable[..., Any]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(member.network for member in members)
        self.target_device, self.map_members = device, map_members
        self.examples = {
            member: [[tensor.to(device) for tensor in part] for part in (member.training, member.validation)]
            for member in members
        }

    def list_parameters(self, member: Member) -> list[nn.Parameter]:
        return list(member.network.parameters())

    def compute_gradients(self, minibatches: dict[Member, Minibatch]) -> list[Tensor]:
        """Return each member's loss."""

        def run_backward(member: Member) -> Tensor:
            indices, mask = minibatches[member]
            indices = indices.to(self.target_device)
            mask = None if mask is None else mask.to(self.target_device)
            examples = (tensor.index_select(0, indices) for tensor in self.examples[member][0])
            (loss := member.network.compute_loss(*examples, mask)).backward()
            return loss.detach()

        return list(self.map_members(run_backward, minibatches))

    def compute_validation_losses(self, members: Sequence[Member]) -> list[float]:
        def compute_loss(member: Member) -> float:
            with torch.no_grad():
                loss = member.network.eval().compute_loss(*self.examples[member][1]).item()
            member.network.train()
            return loss

        return list(self.map_members(compute_loss, members))

    def copy_weights(self, member: Member) -> dict[str, Tensor]:
        return copy_weights(member.network)


class MinibatchLoader:
    """Yields the next minibatch of each active member that has one left in this epoch."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    def __len__(self) -> int:
        return max(member.minibatch_count for member in self.members)

    def __iter__(self) -> Iterator[dict[Member, Minibatch]]:
        active = [member for member in self.members if member.is_active]
        for row in zip_longest(*(member.iter_minibatches() for member in active)):
            yield {member: minibatch for member, minibatch in zip(active, row, strict=True) if minibatch}


class NetworkBatch(pl.LightningModule):
    def __init__(self, members: Sequence[Member], networks: SeparateNetworks | StackedNetworks) -> None:
        super().__init__()
        self.automatic_optimization = False  # each network has its own backward pass
        self.members, self.networks = members, networks
        self.losses: dict[Member, list[Tensor]] = defaultdict(list)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = [
            {
                "params": self.networks.list_parameters(member),
                "lr": member.settings.learning_rate,
                "weight_decay": member.settings.weight_decay,
            }
            for member in self.members
        ]
        return torch.optim.AdamW(groups, fused=True)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def training_step(self, minibatches: dict[Member, Minibatch]) -> None:
        for member, loss in zip(minibatches, self.networks.compute_gradients(minibatches), strict=True):
            self.losses[member].append(loss)
        (optimizer,) = self.trainer.optimizers
        optimizer.step()  # skips the members without a gradient
        optimizer.zero_grad()

    def on_train_epoch_end(self) -> None:
        # One forward pass is several times faster than Lightning's validation loop.
        active = [member for member in self.members if member.is_active]
        for member, loss in zip(active, self.networks.compute_validation_losses(active), strict=True):
            try:
                member.stopping.record_validation(loss, partial(self.networks.copy_weights, member))
                training_loss = torch.stack(self.losses.pop(member)).mean().item()
                member.is_active = not member.stopping.finish_epoch({"train": training_loss})
            except Exception as error:
                member.is_active, member.error = False, error
        self.trainer.should_stop = not any(member.is_active for member in active)


def train_members(members: Sequence[Member], device: str, thread_count: int = 1) -> None:
    """Train until each member has stopped, with its best weights or its error."""
    stacks = find_stacks(members) if device in STACKING_DEVICES else []
    for stack in stacks:
        train_batch(stack, StackedNetworks(stack, device), device)
    if separate := [member for member in members if not any(member in stack for stack in stacks)]:
        thread_count = min(thread_count, len(separate)) if device == "cpu" else 1
        # torch releases the GIL in its kernels and for the whole backward pass.
        with ThreadPoolExecutor(thread_count) if thread_count > 1 else nullcontext() as pool:
            train_batch(separate, SeparateNetworks(separate, device, pool.map if pool else map), device)


def train_batch(members: Sequence[Member], networks: SeparateNetworks | StackedNetworks, device: str) -> None:
    with isolate_lightning():
        trainer = copy.deepcopy(_get_trainer_prototype(device, max_epochs=-1))
        trainer.fit(NetworkBatch(members, networks), MinibatchLoader(members))
