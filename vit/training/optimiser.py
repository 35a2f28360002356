"""Muon and AdamW over one flat buffer, with nothing that waits for the host."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from vit.model import ViT
from vit.params import Recipe

WARM_UP = 0.05  # share of the schedule
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def learning_rates(recipe: Recipe, steps: int) -> Tensor:
    """The rate of each step."""
    if recipe.schedule == "constant":
        return torch.full((steps,), recipe.lr)
    done = (torch.arange(steps) + 0.5) / steps
    return recipe.lr * torch.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP))


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of tall matrices (N, rows, columns) towards 1."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x.mT @ x
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, polynomial, beta=a)
    return x


class Stack(NamedTuple):
    part: slice  # of the buffer
    shape: torch.Size  # of each matrix
    factors: Tensor  # (matrices, 1), of the rate


class Span(NamedTuple):
    part: slice
    factor: float


class Optimiser:
    """Makes the weights that train views of one buffer of `dtype`, with a float32 master copy.

    The buffer holds the attention matrices, then the MLP matrices, then the rest. So Muon sees two
    stacks of equal matrices (Q, K and V count as three), and AdamW a vector for each rate.
    """

    def __init__(self, model: ViT, dtype: torch.dtype) -> None:
        self.recipe, self.adamw, params = model.params, model.ops.adamw, model.params
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        layers = {parameter: model.layer_of(name) for parameter, name in self.names.items()}
        for parameter, layer in layers.items():
            if params.frozen_blocks and layer <= params.frozen_blocks:
                parameter.requires_grad_(False).data = parameter.data.to(dtype)
        # The top block and what follows it have the full rate.
        factors = {
            each: params.layer_decay ** max(params.depth - n, 0) for each, n in layers.items()
        }

        blocks = model.blocks[params.frozen_blocks :]
        attention = [each for block in blocks for each in (block.qkv.weight, block.proj.weight)]
        mlp = [each for block in blocks for each in (block.up.weight, block.down_weight)]
        # Sizes are multiples of 8 but for the head's bias, which is last: all views stay aligned.
        in_order = dict.fromkeys([*attention, *mlp, *model.parameters()])
        self.parameters = [parameter for parameter in in_order if parameter.requires_grad]

        self.master = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.weights = self.master.to(dtype)
        for parameter, view in zip(self.parameters, self._views(self.weights), strict=True):
            parameter.data = view
        self.grad = torch.empty_like(self.weights)  # kept, since a CPU would fault it in each step
        self.moments = self.master.new_zeros(2, -(-len(self.master) // 8) * 8)  # rows stay aligned

        middle = sum(each.numel() for each in attention)
        end = middle + sum(each.numel() for each in mlp)
        self.matrices, self.stacks = slice(0, end), []
        for part, stack in ((slice(0, middle), attention), (slice(middle, end), mlp)):
            if stack:
                shape = stack[-1].shape
                each = [factors[one] for one in stack for _ in range(one.numel() // shape.numel())]
                self.stacks.append(Stack(part, shape, self.master.new_tensor(each)[:, None]))
        count = len(attention) + len(mlp)
        self.matrix_spans = _spans(self.parameters[:count], factors, start=0)
        self.other_spans = _spans(self.parameters[count:], factors, start=end)

    def step(self, grads: Sequence[Tensor], rate: Tensor, count: Tensor) -> None:
        """Apply step number `count`, from 1. `grads` follow `self.parameters`."""
        grad = torch.cat([each.flatten() for each in grads], out=self.grad)
        if self.recipe.optimizer == "muon":
            self._muon(grad, rate)
            self._adamw(self.other_spans, grad, rate / 2, count, decay=0.0)
        else:
            self._adamw(self.matrix_spans, grad, rate, count, decay=self.recipe.weight_decay)
            self._adamw(self.other_spans, grad, rate, count, decay=0.0)

    def named_master(self) -> dict[str, Tensor]:
        """The float32 weights, as the model's `state_dict` names them."""
        views = self._views(self.master)
        return {self.names[each]: view for each, view in zip(self.parameters, views, strict=True)}

    def _adamw(
        self, spans: list[Span], grad: Tensor, rate: Tensor, count: Tensor, decay: float
    ) -> None:
        for part, factor in spans:
            master, weights, moments = self.master[part], self.weights[part], self.moments[:, part]
            self.adamw(master, weights, grad[part], moments, factor * rate, count, decay)

    def _muon(self, grad: Tensor, rate: Tensor) -> None:
        for part, (rows, columns), factors in self.stacks:
            momentum, keep = self.moments[0, part], self.recipe.momentum
            torch.add(grad[part], momentum, alpha=keep, out=momentum)
            nesterov = torch.add(grad[part], momentum, alpha=keep, out=grad[part])
            update = orthogonalise(nesterov.view(-1, rows, columns)).flatten(1)
            master, rates = self.master[part].view_as(update), factors * rate
            master.mul_(1 - rates * self.recipe.weight_decay)
            master.addcmul_(update, rates, value=-0.2 * rows**0.5)  # the size that AdamW's has
        self.weights[self.matrices].copy_(self.master[self.matrices])

    def _views(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(each.shape) for piece, each in zip(pieces, self.parameters, strict=True)]


def _spans(parameters: list[Parameter], factors: dict[Parameter, float], start: int) -> list[Span]:
    """Neighbours in the buffer that have the same rate are updated as one."""
    spans = []
    for factor, alike in groupby(parameters, factors.__getitem__):
        end = start + sum(parameter.numel() for parameter in alike)
        spans.append(Span(slice(start, end), factor))
        start = end
    return spans
