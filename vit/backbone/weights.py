"""Fits saved weights to a model, which may have another depth, image size, task or classes."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.model import ViT
from vit.model_config import ModelConfig
from vit.preprocess import Normalise
from vit.tensor_files import read_arrays

Weights = dict[str, Tensor]

# For each factor that is kept apart in training: the weight and the bias that it scales
SCALED = {"proj_scale": ("proj.weight", "proj.bias"), "down_scale": ("down_weight", "down_bias")}
CENTRE = "centre"


def read_weights(file: Path, prefix: str = "") -> Weights:
    arrays = read_arrays(file, prefix)
    return {name.removeprefix(prefix): torch.from_numpy(each) for name, each in arrays.items()}


def on_host(tensors: Weights) -> Weights:
    """Ready to be saved."""
    return {name: each.to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def starting_weights(file: Path, config: ModelConfig) -> Weights:
    """For the model that `config` describes, cut to its depth, with any LayerScale still apart.

    Positions are interpolated to the new grid. The head is kept only if it means the same.
    """
    saved, weights = ModelConfig.read(file), read_weights(file)
    (rows, columns), grid = saved.params.grid(saved.shape), config.params.grid(config.shape)
    grids = {
        "positions.table": ((rows, columns), grid),
        "positions.rows": ((rows, 1), (grid[0], 1)),
        "positions.columns": ((1, columns), (1, grid[1])),
    }
    for name in grids.keys() & weights.keys():
        weights[name] = _regrid(weights[name], *grids[name])
    embedding = _embedding(weights, Normalise(saved.normalisation), Normalise(config.normalisation))
    weights["embed.weight"], weights["embed.bias"] = embedding

    unused = [f"blocks.{index}." for index in range(config.params.depth, saved.params.depth)]
    unused += [] if config.params.drop_type == "mask" else ["token_drop."]
    old, new = ((x.task, x.classes, x.params.depth, x.params.pool) for x in (saved, config))
    unused += ["head."] if old != new or saved.head != config.head else []
    return {name: each for name, each in weights.items() if not name.startswith(tuple(unused))}


def load_into(model: ViT, weights: Weights, dtype: torch.dtype) -> Weights:
    """What `weights` lack stays fresh. Returns the factors that it keeps apart, for `fold`."""
    tuned = range(model.params.frozen_blocks, model.params.depth)
    names = [CENTRE, *(f"blocks.{index}.{scale}" for index in tuned for scale in SCALED)]
    apart = {name: weights[name].to(model.norm.weight.device) for name in names if name in weights}
    rest = fold({name: each for name, each in weights.items() if name not in apart})
    model.load_state_dict(model.state_dict() | rest)
    for name, factor in apart.items():
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, factor.to(dtype))
    return apart


def fold(weights: Weights) -> Weights:
    """Those of a plain ViT that computes the same, with no LayerScale and no centre."""
    plain = dict(weights)
    for name in weights:
        block, _, factor = name.rpartition(".")
        if factor in SCALED:
            scale, (weight, bias) = plain.pop(name), (f"{block}.{part}" for part in SCALED[factor])
            plain[weight] = plain[weight] * (scale[:, None] if factor == "proj_scale" else scale)
            plain[bias] = plain[bias] * scale
    if CENTRE in plain:
        plain["head.bias"] = plain["head.bias"] - plain["head.weight"] @ plain.pop(CENTRE)
    return plain


def _embedding(weights: Weights, old: Normalise, new: Normalise) -> tuple[Tensor, Tensor]:
    """The weight and bias that answer the same pixels alike under `new`.

    It differs from the saved normalisation for another task, and between grey and colour.
    """
    old_channels, new_channels = len(old.gain), len(new.gain)
    kernels = weights["embed.weight"].unflatten(1, (old_channels, -1))  # (dim, channels, pixels)
    if new_channels > old_channels:
        kernels = kernels.expand(-1, new_channels, -1) / new_channels
    scale = (old.gain / new.gain)[:, 0]  # an old input is `scale` times a new one, plus `shift`
    shift = old.offset[:, 0] - scale * new.offset[:, 0]
    bias, kernels = weights["embed.bias"] + (kernels * shift).sum((1, 2)), kernels * scale
    return kernels.sum(1) if new_channels < old_channels else kernels.flatten(1), bias


def _regrid(table: Tensor, old: tuple[int, int], new: tuple[int, int]) -> Tensor:
    """(rows * columns, dim), from one grid to another, as timm resamples it."""
    if old == new:
        return table
    planes = table.T.reshape(1, -1, *old)
    antialias = min(new) > 1  # with it, PyTorch repeats the first value down a single column
    return F.interpolate(planes, new, mode="bicubic", antialias=antialias)[0].flatten(1).T
