"""A pre-norm Vision Transformer, written once against `vit.ops`."""

from collections.abc import Callable, Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from vit.layout import Layout, LinearSize
from vit.ops.op_sets import PLAIN, Ops
from vit.params import Params
from vit.patches import patchify, unpatchify
from vit.positions import Positions
from vit.preprocess import resize
from vit.shapes import Head, Shape
from vit.token_drop import TokenDrop

# Starting weights have a spread of gain / sqrt(inputs). A fixed 0.02 leaves narrow models nearly
# linear, and they learn slowly. Branches read the stream at full strength and add to it gently.
READ_GAIN, WRITE_GAIN, EDGE_GAIN = 1.0, 0.25, 0.5


class Linear(nn.Module):
    """Like `nn.Linear`, but it starts from the trial's own generator."""

    def __init__(self, size: LinearSize, gain: float, generator: Generator | None) -> None:
        super().__init__()
        inputs, outputs = size
        std = gain * inputs**-0.5
        self.weight = nn.Parameter(torch.randn(outputs, inputs, generator=generator) * std)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Block(nn.Module):
    """One block's weights. `ViT.encode` applies them, since fused ops span two blocks."""

    def __init__(self, layout: Layout, generator: Generator | None) -> None:
        super().__init__()
        self.attn_norm = nn.LayerNorm(layout.qkv.inputs)
        self.qkv = Linear(layout.qkv, READ_GAIN, generator)
        self.proj = Linear(layout.proj, WRITE_GAIN, generator)
        self.mlp_norm = nn.LayerNorm(layout.up.inputs)
        self.up = Linear(layout.up, READ_GAIN, generator)
        down = Linear(layout.down, WRITE_GAIN, generator)
        # (hidden, dim) like `up`, so that Muon and the kernels treat the two alike
        self.down_weight = nn.Parameter(down.weight.detach().T.contiguous())
        self.down_bias = down.bias
        # A backbone's LayerScale, while this block trains. Adam and Muon ignore scale, so folding
        # it into the weights would change their rates.
        self.proj_scale: Tensor | None = None
        self.down_scale: Tensor | None = None

    def scaled_proj(self) -> tuple[Tensor, Tensor]:
        weight, bias, scale = self.proj.weight, self.proj.bias, self.proj_scale
        return (weight, bias) if scale is None else (weight * scale[:, None], bias * scale)

    def scaled_down(self) -> tuple[Tensor, Tensor]:
        weight, bias, scale = self.down_weight, self.down_bias, self.down_scale
        return (weight, bias) if scale is None else (weight * scale, bias * scale)


class ViT(nn.Module):
    """Normalised images (B, C, H, W) -> (B, outputs) or, with a dense head, (B, outputs, H, W).

    All chance comes from `generator`.
    """

    def __init__(
        self,
        params: Params,
        shape: Shape,
        head: Head,
        generator: Generator | None = None,
        ops: Ops = PLAIN,
    ) -> None:
        super().__init__()
        self.params, self.generator, self.ops = params, generator, ops
        layout, dim = Layout.of(params, shape, head), params.dim
        self.grid, self.is_dense = layout.grid, head.dense
        self.embed = Linear(layout.embed, EDGE_GAIN, generator)
        self.positions = Positions(params.positions, self.grid, dim)
        self.token_drop = TokenDrop(params, self.grid, dim)
        self.class_token = None
        if layout.class_vectors:
            parts = torch.randn(layout.class_vectors, dim, generator=generator)
            self.class_token = nn.Parameter(WRITE_GAIN * parts)
        blocks = (Block(layout, generator) for _ in range(params.depth))
        self.blocks = cast(Sequence[Block], nn.ModuleList(blocks))
        self.norm = nn.LayerNorm(dim)
        self.head = Linear(layout.head, EDGE_GAIN, generator)
        self.centre: Tensor | None = None  # of the features, while a probe's head trains on

    def forward(self, images: Tensor) -> Tensor:
        tokens, _ = self.encode(images)
        if self.is_dense:
            return unpatchify(self.head(tokens), self.params.patch_size, self.grid)
        return self.head(self._pool(tokens).to(self.head.weight.dtype))

    def features_by_depth(self, images: Tensor) -> Tensor:
        """(B, depth, features): what the head would read if the model ended after each block."""
        features: list[Tensor] = []

        def tap(x: Tensor) -> None:
            _, normed = self.ops.add_norm(x, None, None, None, self.norm.weight, self.norm.bias)
            features.append(self._pool(normed))

        self.encode(images, tap)
        return torch.stack(features, dim=1)

    def encode(
        self, images: Tensor, after_block: Callable[[Tensor], None] | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The tokens (B, T, dim) that the head reads and, under `remove`, which patch each was."""
        params, ops, side = self.params, self.ops, self.params.embedded_patch
        if side != params.patch_size:
            images = resize(images, (side * self.grid[0], side * self.grid[1]))
        patches = patchify(images, side, params.patch_overlap)
        patches = patches.to(self.embed.weight.dtype)
        x, kept = self.token_drop(patches, self.embed, self.positions, self.generator)
        if self.class_token is not None:
            x = torch.cat([self.class_token.sum(0).expand(x.shape[0], 1, -1), x], dim=1)
        if (mask := self._dropout_mask(x, x.shape, params.dropout)) is not None:
            x = x * mask

        norms = [*(block.attn_norm for block in self.blocks), self.norm]
        x, normed = ops.add_norm(x, None, None, None, norms[0].weight, norms[0].bias)
        for index, block in enumerate(self.blocks):
            if self.class_token is not None and params.pool == "cls" and block is self.blocks[-1]:
                x = x[:, :1]  # the head reads nothing else
            batch, queries, _ = x.shape  # `len` would fix an export's batch
            tokens = normed.shape[1]
            mask = self._dropout_mask(
                x, (batch, params.heads, queries, tokens), params.attn_dropout
            )
            mixed = ops.attend(
                normed, block.qkv.weight, block.qkv.bias, params.heads, queries, mask
            )
            proj, bias = block.scaled_proj()
            x, normed = self._join(x, ops.linear(mixed, proj, None), bias, block.mlp_norm, index)
            down, bias = block.scaled_down()
            branch = ops.mlp(normed, block.up.weight, block.up.bias, down)
            x, normed = self._join(x, branch, bias, norms[index + 1], index)
            if after_block:
                after_block(x)
        return normed, kept

    def layer_of(self, parameter_name: str) -> int:
        """0 for the embedding, 1 for the first block, and `depth` + 1 for what follows the last."""
        part, _, rest = parameter_name.partition(".")
        if part == "blocks":
            return 1 + int(rest.partition(".")[0])
        return len(self.blocks) + 1 if part in ("norm", "head") else 0

    def _pool(self, tokens: Tensor) -> Tensor:
        match self.params.pool:
            case "mean":
                features = tokens.mean(1)
            case "cls":
                features = tokens[:, 0]
            case "both":
                features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
        return features if self.centre is None else features - self.centre

    def _join(
        self, x: Tensor, branch: Tensor, bias: Tensor, norm: nn.LayerNorm, index: int
    ) -> tuple[Tensor, Tensor]:
        """Add a branch of block `index` to the stream; return the stream and its next norm."""
        skip_rate = self.params.drop_path * index / max(self.params.depth - 1, 1)
        mask = self._dropout_mask(x, x.shape, self.params.dropout)
        if (path := self._dropout_mask(x, (x.shape[0], 1, 1), skip_rate)) is not None:
            mask = path if mask is None else mask * path
        return self.ops.add_norm(x, branch, bias, mask, norm.weight, norm.bias)

    def _dropout_mask(self, like: Tensor, shape: tuple[int, ...], rate: float) -> Tensor | None:
        """A factor that is 0 with chance `rate`, else 1 / (1 - rate). None stands for 1."""
        if not (self.training and rate):
            return None
        return like.new_empty(shape).bernoulli_(1 - rate, generator=self.generator).div_(1 - rate)
