"""Whether a probe may read its training images in int8, and what that gains."""

import math
import time
from copy import copy
from statistics import median

import torch
from torch import Tensor

from vit.model import ViT
from vit.ops.op_sets import int8

MOST_NOISE = 0.2  # of a feature's spread between images; more would cost what the speed gains
TIMINGS = 5


@torch.no_grad()
def quantised(model: ViT, images: Tensor) -> ViT:
    """A twin whose products are in int8, with the weights rounded to suit such `images`."""
    twin = copy(model)
    twin.ops = int8()
    twin.encode(images)
    return twin


@torch.no_grad()
def is_faithful(twin: ViT, model: ViT, images: Tensor) -> bool:
    """Whether rounding leaves what tells these `images` apart, in most features."""
    exact, rounded = model.features_by_depth(images), twin.features_by_depth(images)
    noise, spread = (rounded - exact).square().mean(0).sqrt(), exact.std(0, correction=0)
    return bool((noise < MOST_NOISE * spread).float().mean() > 0.5)


def speedup(twin: ViT, model: ViT, batch_size: int) -> float:
    """The two take turns, since shared cores drift in speed."""
    x = torch.ones(batch_size, math.prod(model.grid), model.params.dim)
    ratios = (_block_seconds(model, x) / _block_seconds(twin, x) for _ in range(TIMINGS))
    return round(median(ratios), 2)


@torch.no_grad()
def _block_seconds(model: ViT, x: Tensor) -> float:
    block, ops, began = model.blocks[0], model.ops, time.perf_counter()
    mixed = ops.attend(x, block.qkv.weight, block.qkv.bias, model.params.heads, x.shape[1], None)
    projected = ops.linear(mixed, block.proj.weight, None)
    ops.mlp(projected, block.up.weight, block.up.bias, block.down_weight)
    return time.perf_counter() - began
