"""Fits saved weights to a model, which may be for another image size, task or other classes."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from vit.model import ViT
from vit.model_config import ModelConfig
from vit.predictor import Predictor
from vit.preprocess import Normalise


def starting_weights(file: Path, model: ViT, config: ModelConfig) -> dict[str, Tensor]:
    """A whole state dict for `model`, which `config` describes.

    Positions are interpolated to the new grid. The head is kept only if it means the same.
    """
    saved, fresh = Predictor.load(file), model.state_dict()
    (rows, columns), weights = saved.vit.grid, saved.vit.state_dict()
    grids = {
        "positions.table": ((rows, columns), model.grid),
        "positions.rows": ((rows, 1), (model.grid[0], 1)),
        "positions.columns": ((1, columns), (1, model.grid[1])),
    }
    for name in grids.keys() & weights.keys():
        weights[name] = _regrid(weights[name], *grids[name])
    old, new = ((each.task, each.classes, each.head) for each in (saved.config, config))
    if old != new:
        del weights["head.weight"], weights["head.bias"]
    embedding = _embedding(saved, Normalise(config.normalisation))
    weights["embed.weight"], weights["embed.bias"] = embedding
    return {name: weights.get(name, own) for name, own in fresh.items()}  # a mask token may be new


def _embedding(saved: Predictor, new: Normalise) -> tuple[Tensor, Tensor]:
    """The weight and bias that answer the same pixels alike under `new`.

    It differs from the saved normalisation for another task, and between grey and colour.
    """
    old, embed = saved.normalise, saved.vit.embed
    old_channels, new_channels = len(old.gain), len(new.gain)
    kernels = embed.weight.detach().unflatten(1, (old_channels, -1))  # (dim, channels, pixels)
    if new_channels > old_channels:
        kernels = kernels.expand(-1, new_channels, -1) / new_channels
    scale = (old.gain / new.gain)[:, 0]  # an old input is `scale` times a new one, plus `shift`
    shift = old.offset[:, 0] - scale * new.offset[:, 0]
    bias, kernels = embed.bias.detach() + (kernels * shift).sum((1, 2)), kernels * scale
    return kernels.sum(1) if new_channels < old_channels else kernels.flatten(1), bias


def _regrid(table: Tensor, old: tuple[int, int], new: tuple[int, int]) -> Tensor:
    """(rows * columns, dim), from one grid to another."""
    planes = table.T.reshape(1, -1, *old)
    return F.interpolate(planes, new, mode="bicubic")[0].flatten(1).T
