"""Starts a model from saved weights, which may be for another image size or other classes."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from vit.model import ViT
from vit.pixels import Normalise
from vit.predictor import Predictor


def start_from(path: Path, model: ViT, classes: tuple[str, ...], normalise: Normalise) -> None:
    """Positions are interpolated to the new grid. The head is kept only for the same classes."""
    saved = Predictor.load(path)
    (rows, columns), weights = saved.vit.grid, saved.vit.state_dict()
    grids = {
        "positions.table": ((rows, columns), model.grid),
        "positions.rows": ((rows, 1), (model.grid[0], 1)),
        "positions.columns": ((1, columns), (1, model.grid[1])),
    }
    for name in grids.keys() & weights.keys():
        weights[name] = _regrid(weights[name], *grids[name])
    if saved.card.classes != classes or weights["head.bias"].shape != model.head.bias.shape:
        del weights["head.weight"], weights["head.bias"]
    weights["embed.weight"], weights["embed.bias"] = _embedding(saved, normalise)
    model.load_state_dict(weights, strict=False)  # a mask token may be new, or no longer needed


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
