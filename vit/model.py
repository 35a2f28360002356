"""A pre-norm Vision Transformer, written once against `vit.ops`."""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from vit.ops import PLAIN, Ops
from vit.ops.plain import linear
from vit.params import Params, Shape
from vit.patches import patchify, unpatchify
from vit.positions import Positions
from vit.token_drop import TokenDrop

# Starting weights have a spread of gain / sqrt(inputs). A fixed 0.02 leaves narrow models nearly
# linear, and they learn slowly. Branches read the stream at full strength and add to it gently.
READ_GAIN, WRITE_GAIN, EDGE_GAIN = 1.0, 0.25, 0.5


class Linear(nn.Module):
    """Like `nn.Linear`, but it starts from the trial's own generator."""

    def __init__(self, inputs: int, outputs: int, gain: float, generator: Generator | None) -> None:
        super().__init__()
        std = gain * inputs**-0.5
        self.weight = nn.Parameter(torch.randn(outputs, inputs, generator=generator) * std)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Block(nn.Module):
    """One block's weights. `ViT.encode` applies them, since fused ops span two blocks."""

    def __init__(self, dim: int, hidden: int, generator: Generator | None) -> None:
        super().__init__()
        self.attn_norm = nn.LayerNorm(dim)
        self.qkv = Linear(dim, 3 * dim, READ_GAIN, generator)
        self.proj = Linear(dim, dim, WRITE_GAIN, generator)
        self.mlp_norm = nn.LayerNorm(dim)
        self.up = Linear(dim, hidden, READ_GAIN, generator)
        down = Linear(hidden, dim, WRITE_GAIN, generator)
        # (hidden, dim) like `up`, so that Muon and the kernels treat the two alike
        self.down_weight = nn.Parameter(down.weight.detach().T.contiguous())
        self.down_bias = down.bias


class ViT(nn.Module):
    """Normalised images (B, C, H, W) -> logits (B, classes) or, with no classes, images again.

    All chance comes from `generator`.
    """

    def __init__(
        self,
        params: Params,
        shape: Shape,
        classes: int,
        generator: Generator | None = None,
        ops: Ops = PLAIN,
    ) -> None:
        super().__init__()
        self.params, self.generator, self.ops = params, generator, ops
        self.grid, self.channels, self.classes = params.grid(shape), shape[2], classes
        dim = params.dim
        self.embed = Linear(params.window**2 * shape[2], dim, EDGE_GAIN, generator)
        self.positions = Positions(params.positions, self.grid, dim)
        self.token_drop = TokenDrop(params, self.grid, dim)
        self.class_token = None
        if params.pool == "cls" and classes:  # with a learned position of its own, as in timm
            parts = torch.randn(1 + (params.positions == "learned"), dim, generator=generator)
            self.class_token = nn.Parameter(WRITE_GAIN * parts)
        blocks = (Block(dim, params.mlp_ratio * dim, generator) for _ in range(params.depth))
        self.blocks = cast(Sequence[Block], nn.ModuleList(blocks))
        self.norm = nn.LayerNorm(dim)
        self.head = Linear(dim, classes or params.patch_size**2 * shape[2], EDGE_GAIN, generator)

    def forward(self, images: Tensor) -> Tensor:
        tokens, _ = self.encode(images)
        if self.classes:
            return self.head(tokens.mean(1))
        return unpatchify(self.head(tokens), self.params.patch_size, self.grid)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The tokens (B, T, dim) that the head reads and, under `remove`, which patch each was."""
        params, ops = self.params, self.ops
        patches = patchify(images, params.patch_size, params.patch_overlap)
        patches = patches.to(self.embed.weight.dtype)
        x, kept = self.token_drop(patches, self.embed, self.positions, self.generator)
        if self.class_token is not None:
            x = torch.cat([self.class_token.sum(0).expand(len(x), 1, -1), x], dim=1)
        if (gate := self._gate(x, x.shape, params.dropout)) is not None:
            x = x * gate

        norms = [*(block.attn_norm for block in self.blocks), self.norm]
        x, normed = ops.add_norm(x, None, None, None, norms[0].weight, norms[0].bias)
        for index, block in enumerate(self.blocks):
            if self.class_token is not None and block is self.blocks[-1]:
                x = x[:, :1]  # the head reads nothing else
            batch, queries, tokens = len(x), x.shape[1], normed.shape[1]
            gate = self._gate(x, (batch, params.heads, queries, tokens), params.attn_dropout)
            mixed = ops.attend(
                normed, block.qkv.weight, block.qkv.bias, params.heads, queries, gate
            )
            branch = linear(mixed, block.proj.weight)
            x, normed = self._join(x, branch, block.proj.bias, block.mlp_norm, index)
            branch = ops.mlp(normed, block.up.weight, block.up.bias, block.down_weight)
            x, normed = self._join(x, branch, block.down_bias, norms[index + 1], index)
        return normed, kept

    def _join(
        self, x: Tensor, branch: Tensor, bias: Tensor, norm: nn.LayerNorm, index: int
    ) -> tuple[Tensor, Tensor]:
        """Add a branch of block `index` to the stream; return the stream and its next norm."""
        skip_rate = self.params.drop_path * index / max(self.params.depth - 1, 1)
        gate = self._gate(x, x.shape, self.params.dropout)
        if (path := self._gate(x, (len(x), 1, 1), skip_rate)) is not None:
            gate = path if gate is None else gate * path
        return self.ops.add_norm(x, branch, bias, gate, norm.weight, norm.bias)

    def _gate(self, like: Tensor, shape: tuple[int, ...], rate: float) -> Tensor | None:
        """Dropout as a factor: 0 with chance `rate`, else 1 / (1 - rate). None stands for 1."""
        if not (self.training and rate):
            return None
        return like.new_empty(shape).bernoulli_(1 - rate, generator=self.generator).div_(1 - rate)
