"""Networks with stacked weights, so that one GPU kernel serves all of them.

A narrower network is padded with zero weights. Its extra units output zero and get no gradient.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from oilcast.models.networks.layers import (
    ConvolutionalEncoder,
    EncoderHead,
    Head,
    RecurrentEncoder,
    TransformerEncoder,
    compute_weighted_loss,
)
from oilcast.models.networks.member import Member, Minibatch

# These may differ within a stack, and so may `hidden`, unless a layer normalizes over it.
FREE_SETTINGS = {"dropout", "learning_rate", "weight_decay", "epochs", "patience", "min_gain", "validation"}
MIN_STACK_SIZE = 8  # a stack launches about as many kernels as this many separate, fused networks
MAX_STACK_STATES = 2**26  # hidden states in one step; the backward pass keeps about 50 bytes for each


def find_stacks(members: Sequence[Member]) -> list[tuple[Member, ...]]:
    """Return groups of members that can be stacked. The other members train separately."""
    groups = defaultdict(list)
    for member in members:
        encoder = member.network.encoder
        if isinstance(encoder, RecurrentEncoder | ConvolutionalEncoder | TransformerEncoder):
            free = FREE_SETTINGS if isinstance(encoder, TransformerEncoder) else FREE_SETTINGS | {"hidden"}
            kind = type(encoder.cell if isinstance(encoder, RecurrentEncoder) else encoder)
            groups[kind, member.training[0].shape[1:], member.settings.model_dump_json(exclude=free)].append(
                member
            )
    stacks = []
    for group in groups.values():
        size = max(1, MAX_STACK_STATES // max(map(_count_states, group)))
        stacks += batched(group, size, strict=False)
    return [stack for stack in stacks if len(stack) >= MIN_STACK_SIZE]


class StackedNetworks(nn.Module):
    """Holds each member's weights as one row, in the layout of the widest network."""

    def __init__(self, members: Sequence[Member], device: str) -> None:
        super().__init__()
        widest = max((member.network for member in members), key=lambda network: network.encoded_size)
        template = copy.deepcopy(widest).to(device)
        # In a tuple, so that they are not trained.
        self.templates = (template.encoder, _HeadLoss(template.head))
        self.shapes = {name: tensor.shape for name, tensor in widest.named_parameters()}
        self.target_device, self.encoded_size = device, widest.encoded_size
        self.member_indices = {member: index for index, member in enumerate(members)}
        self.positions = {member: _find_positions(member.network, widest) for member in members}
        self.rows = nn.ParameterList()
        for member, positions in self.positions.items():
            row = torch.zeros(sum(shape.numel() for shape in self.shapes.values()))
            self.rows.append(
                row.index_copy(
                    0, positions, nn.utils.parameters_to_vector(member.network.parameters()).detach()
                )
            )
        # All examples, after one of zero weight that pads the minibatches.
        parts = [tuple(torch.zeros_like(tensor[:1]) for tensor in members[0].training)]
        self.offsets: dict[Member, int] = {}
        for member in members:
            self.offsets[member] = sum(len(part[0]) for part in parts)
            parts += [member.training, member.validation]
        self.examples = [
            torch.cat([tensor.to(device) for tensor in tensors]) for tensors in zip(*parts, strict=True)
        ]

    def list_parameters(self, member: Member) -> list[nn.Parameter]:
        return [self.rows[self.member_indices[member]]]

    def compute_gradients(self, minibatches: dict[Member, Minibatch]) -> list[Tensor]:
        """Return each member's loss."""
        (losses := self._compute_losses(minibatches)).sum().backward()
        return list(losses.detach().cpu())

    def compute_validation_losses(self, members: Sequence[Member]) -> list[float]:
        minibatches = {
            member: Minibatch(len(member.training[0]) + torch.arange(len(member.validation[0])), None)
            for member in members
        }
        with torch.no_grad():
            return self._compute_losses(minibatches).tolist()

    def copy_weights(self, member: Member) -> dict[str, Tensor]:
        shapes = {name: tensor.shape for name, tensor in member.network.named_parameters()}
        return _split_weights(self.list_parameters(member)[0].detach().cpu()[self.positions[member]], shapes)

    def _compute_losses(self, minibatches: dict[Member, Minibatch]) -> Tensor:
        size = max(len(minibatch.indices) for minibatch in minibatches.values())
        indices = torch.zeros(len(minibatches), size, dtype=torch.long)
        masks = torch.ones(len(minibatches), size, 1, self.encoded_size)
        for index, (member, (own_indices, mask)) in enumerate(minibatches.items()):
            indices[index, : len(own_indices)] = self.offsets[member] + own_indices
            if mask is not None:
                masks[index, : len(mask), :, : mask.shape[2]] = mask
        indices, masks = indices.to(self.target_device), masks.to(self.target_device)
        sequences, targets, weights = (tensor[indices] for tensor in self.examples)
        rows = torch.stack([self.list_parameters(member)[0] for member in minibatches])
        parameters = _split_weights(rows, self.shapes)
        (encoder, head_loss), encoder_parameters = self.templates, _select_prefix(parameters, "encoder.")
        if isinstance(encoder, RecurrentEncoder):
            encoded = _run_recurrence(encoder.cell, encoder_parameters, sequences)[:, :, encoder.burn_in :]
        else:
            encoded = vmap(lambda *arguments: functional_call(encoder, *arguments))(
                encoder_parameters, sequences
            )
        head_parameters = {name: tensor for name, tensor in parameters.items() if name.startswith("head.")}
        return vmap(lambda *arguments: functional_call(head_loss, *arguments))(
            head_parameters, (encoded * masks, targets, weights)
        )


class _HeadLoss(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, encoded: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return compute_weighted_loss(self.head, encoded, targets, weights)


def _run_recurrence(cell: nn.RNNBase, parameters: dict[str, Tensor], sequences: Tensor) -> Tensor:
    """torch's recurrent layers, for sequences of shape (network, sequence, step, input)."""
    states = sequences.transpose(1, 2)
    for layer in range(cell.num_layers):
        input_weight, weight, input_bias, bias = (
            parameters[f"cell.{name}_l{layer}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        # A GRU's reset gate scales `bias`; the other cells only add it.
        input_bias = input_bias if isinstance(cell, nn.GRU) else input_bias + bias
        inputs = torch.baddbmm(input_bias[:, None], states.flatten(1, 2), input_weight.mT)
        weight, bias, size = weight.mT, bias[:, None], cell.hidden_size
        state = memory = inputs.new_zeros(len(sequences), sequences.shape[1], size)
        outputs = []
        for step_input in inputs.unflatten(1, states.shape[1:3]).unbind(1):
            if isinstance(cell, nn.GRU):
                gate_input, candidate_input = step_input.split(2 * size, 2)
                gates, candidate = torch.baddbmm(bias, state, weight).split(2 * size, 2)
                reset, update = (gate_input + gates).sigmoid().chunk(2, 2)
                state = torch.lerp(candidate_input.addcmul(reset, candidate).tanh(), state, update)
            elif isinstance(cell, nn.LSTM):
                write, forget, candidate, read = torch.baddbmm(step_input, state, weight).chunk(4, 2)
                memory = (forget.sigmoid() * memory).addcmul(write.sigmoid(), candidate.tanh())
                state = read.sigmoid() * memory.tanh()
            else:
                state = torch.baddbmm(step_input, state, weight).tanh()
            outputs.append(state)
        states = torch.stack(outputs, 1)
    return states.transpose(1, 2)


def _find_positions(network: EncoderHead, widest: EncoderHead) -> Tensor:
    """Return the index of each of the network's weights among those of `widest`."""
    shapes = {name: tensor.shape for name, tensor in widest.named_parameters()}
    layout = _split_weights(torch.arange(sum(shape.numel() for shape in shapes.values())), shapes)
    positions = []
    for name, tensor in network.named_parameters():
        block = layout[name]
        if name.startswith("encoder.cell."):  # its rows are the units of one gate after another
            block = block.unflatten(0, (-1, widest.encoded_size))[:, : network.encoded_size].flatten(0, 1)
        positions.append(block[tuple(map(slice, tensor.shape))].flatten())
    return torch.cat(positions)


def _split_weights(rows: Tensor, shapes: dict[str, torch.Size]) -> dict[str, Tensor]:
    parts = rows.split([shape.numel() for shape in shapes.values()], -1)
    return {
        name: part.reshape((*rows.shape[:-1], *shape))
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def _select_prefix(parameters: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): tensor for name, tensor in parameters.items() if name.startswith(prefix)
    }


def _count_states(member: Member) -> int:
    sequence_count, step_count, _ = member.training[0].shape
    sequence_count = max(sequence_count // member.minibatch_count, len(member.validation[0]))
    return sequence_count * step_count * member.settings.hidden * member.settings.layers
