"""Muon and AdamW over one flat buffer, with nothing that waits for the host."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vit.model import ViT
from vit.params import Recipe

MOMENTUM = 0.95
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


class Optimiser:
    """Makes the model's weights views of one buffer of `dtype`, with a float32 master copy.

    The buffer holds the attention matrices, then the MLP matrices, then the rest. So Muon sees two
    stacks of equal matrices (Q, K and V count as three), and AdamW one vector.
    """

    def __init__(self, model: ViT, dtype: torch.dtype) -> None:
        self.recipe, self.adamw, dim = model.params, model.ops.adamw, model.params.dim
        blocks = model.blocks
        attention = [each for block in blocks for each in (block.qkv.weight, block.proj.weight)]
        mlp = [each for block in blocks for each in (block.up.weight, block.down_weight)]
        # Sizes are multiples of 8 but for the head's bias, which is last: all views stay aligned.
        self.parameters = [*dict.fromkeys([*attention, *mlp, *model.parameters()])]
        self.names = {parameter: name for name, parameter in model.named_parameters()}

        self.master = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.weights = self.master.to(dtype)
        for parameter, view in zip(self.parameters, self._views(self.weights), strict=True):
            parameter.data = view

        middle = sum(each.numel() for each in attention)
        end = middle + sum(each.numel() for each in mlp)
        self.stacks = [(slice(0, middle), (dim, dim)), (slice(middle, end), tuple(mlp[0].shape))]
        self.matrices, self.rest = slice(0, end), slice(end, None)
        self.moments = self.master.new_zeros(2, -(-len(self.master) // 8) * 8)  # rows stay aligned

    def step(self, grads: Sequence[Tensor], rate: Tensor, count: Tensor) -> None:
        """Apply step number `count`, from 1. `grads` follow `self.parameters`."""
        grad = torch.cat([each.flatten() for each in grads])
        if self.recipe.optimizer == "muon":
            self._muon(grad, rate)
            self._adamw(self.rest, grad, rate / 2, count, decay=0.0)
        else:
            self._adamw(self.matrices, grad, rate, count, decay=self.recipe.weight_decay)
            self._adamw(self.rest, grad, rate, count, decay=0.0)

    def named_master(self) -> dict[str, Tensor]:
        """The float32 weights, as the model's `state_dict` names them."""
        views = self._views(self.master)
        return {self.names[each]: view for each, view in zip(self.parameters, views, strict=True)}

    def _adamw(self, part: slice, grad: Tensor, rate: Tensor, count: Tensor, decay: float) -> None:
        moments = self.moments[:, : len(grad)][:, part]
        self.adamw(self.master[part], self.weights[part], grad[part], moments, rate, count, decay)

    def _muon(self, grad: Tensor, rate: Tensor) -> None:
        shrink = 1 - rate * self.recipe.weight_decay
        for part, (rows, columns) in self.stacks:
            momentum = self.moments[0, part]
            torch.add(grad[part], momentum, alpha=MOMENTUM, out=momentum)
            nesterov = torch.add(grad[part], momentum, alpha=MOMENTUM, out=grad[part])
            update = orthogonalise(nesterov.view(-1, rows, columns)).flatten()
            # The factor gives the update the size that AdamW's has.
            self.master[part].mul_(shrink).addcmul_(update, rate, value=-0.2 * rows**0.5)
        self.weights[self.matrices].copy_(self.master[self.matrices])

    def _views(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(each.shape) for piece, each in zip(pieces, self.parameters, strict=True)]
