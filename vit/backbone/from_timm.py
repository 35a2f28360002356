"""Renames a plain timm ViT's weights to ours, and refuses any that has more. No torch."""

import math
from typing import NamedTuple

import numpy as np

from vit.model_config import ModelConfig
from vit.params import Params
from vit.shapes import Normalisation
from vit.tasks.spec import Arrays

HEAD_SIZE = 64  # of nearly every published ViT
BLOCK_PARTS = {
    "attn_norm": "norm1",
    "qkv": "attn.qkv",
    "proj": "attn.proj",
    "mlp_norm": "norm2",
    "up": "mlp.fc1",
}
LAYER_SCALES = {"proj_scale": "ls1.gamma", "down_scale": "ls2.gamma"}
# By a part of a weight's name
FOREIGN_FEATURES = {
    "reg_token": "register tokens",
    "dist_token": "a distillation token",
    "norm_pre": "a norm before the first block",
    "q_norm": "norms on queries and keys",
    "attn_pool": "attention pooling",
    "fc_norm": "its last norm after pooling",
    "rel_pos": "relative positions",
    "patch_embed.backbone": "a convolutional stem",
}


class TimmFacts(NamedTuple):
    """What the weights do not show."""

    heads: int | None
    normalisation: Normalisation
    licence: str | None = None
    repository: str = ""  # on the Hugging Face Hub


def convert(timm: Arrays, facts: TimmFacts) -> tuple[Arrays, ModelConfig]:
    """Raises `ValueError` with the feature that our model lacks."""
    left = {
        name: each for name, each in timm.items() if not name.startswith(("head.", "mask_token"))
    }
    for sign, feature in FOREIGN_FEATURES.items():
        if any(sign in name for name in left):
            raise ValueError(f"it has {feature}")

    def take(name: str) -> np.ndarray:
        if name not in left:
            raise ValueError(f"it has no {name}, which a plain timm ViT has")
        return left.pop(name)

    kernels, class_token, table = (
        take("patch_embed.proj.weight"),
        take("cls_token"),
        take("pos_embed")[0],
    )
    dim, channels, patch, patch_width = kernels.shape
    side = math.isqrt(len(table))
    if patch != patch_width or len(table) - side**2 > 1 or channels not in (1, 3):
        raise ValueError("its patches or its grid are not square, or it is neither grey nor colour")
    class_position = table[: len(table) - side**2].sum(0)  # zero if it has none
    ours = {
        "embed.weight": kernels.reshape(dim, -1),
        "embed.bias": take("patch_embed.proj.bias"),
        "positions.table": table[-(side**2) :],
        "class_token": np.stack([class_token[0, 0], class_position]),
        "norm.weight": take("norm.weight"),
        "norm.bias": take("norm.bias"),
    }
    depth = sum(name.endswith(".norm1.weight") for name in left)
    for block in (f"blocks.{index}." for index in range(depth)):
        for part, theirs in BLOCK_PARTS.items():
            ours |= {f"{block}{part}.{n}": take(f"{block}{theirs}.{n}") for n in ("weight", "bias")}
        ours[block + "down_weight"] = np.ascontiguousarray(take(block + "mlp.fc2.weight").T)
        ours[block + "down_bias"] = take(block + "mlp.fc2.bias")
        scales = {part: block + theirs for part, theirs in LAYER_SCALES.items()}
        ours |= {block + part: take(name) for part, name in scales.items() if name in left}
    if left or not depth:
        raise ValueError(f"it has {min(left, default='no blocks')}, unlike a plain timm ViT")

    hidden = len(ours["blocks.0.up.weight"])
    if hidden != len(ours["blocks.0.down_weight"]):
        raise ValueError("it has a gated MLP")
    if hidden % dim or dim % 8:
        raise ValueError(f"its widths are {dim} and {hidden}, not multiples of 8 and of the first")
    heads = facts.heads or (1 if dim % HEAD_SIZE else dim // HEAD_SIZE)
    params = Params(
        patch_size=patch, depth=depth, dim=dim, heads=heads, mlp_ratio=hidden // dim, pool="both"
    )
    mean, std = (each[:channels] for each in facts.normalisation)
    shape = (side * patch, side * patch, channels)
    return ours, ModelConfig(params=params, shape=shape, classes=(), mean=mean, std=std, task="")
