"""Whether a probe's pass may run in int8, and what that gains."""

import math
import time
from statistics import median

import torch
from torch import Tensor

from vit.model import ViT
from vit.ops.op_sets import PLAIN, Ops, int8

MOST_NOISE = 0.2  # of a feature's spread between images; more would cost what the speed gains
TIMINGS = 5


@torch.no_grad()
def int8_for(model: ViT, images: Tensor) -> Ops:
    """With the model's weights rounded to suit such `images`."""
    ops = int8()
    _features(model, ops, images)
    return ops


@torch.no_grad()
def is_faithful(model: ViT, ops: Ops, images: Tensor) -> bool:
    """Whether rounding leaves what tells these `images` apart, in most features."""
    exact, rounded = _features(model, PLAIN, images), _features(model, ops, images)
    noise, spread = (rounded - exact).square().mean(0).sqrt(), exact.std(0, correction=0)
    return bool((noise < MOST_NOISE * spread).float().mean() > 0.5)


@torch.no_grad()
def speedup(model: ViT, ops: Ops, batch_size: int) -> float:
    """Of one block, over float32. The two take turns, since shared cores drift in speed."""
    block, params = model.blocks[0], model.params
    x = torch.ones(batch_size, math.prod(model.grid), params.dim)

    def seconds(each: Ops) -> float:
        began = time.perf_counter()
        mixed = each.attend(x, block.qkv.weight, block.qkv.bias, params.heads, x.shape[1], None)
        projected = each.linear(mixed, block.proj.weight, None)
        each.mlp(projected, block.up.weight, block.up.bias, block.down_weight)
        return time.perf_counter() - began

    return round(median(seconds(PLAIN) / seconds(ops) for _ in range(TIMINGS)), 2)


def _features(model: ViT, ops: Ops, images: Tensor) -> Tensor:
    usual, model.ops = model.ops, ops
    features = model.features_by_depth(images)
    model.ops = usual
    return features
