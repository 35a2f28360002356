"""Starts a model from saved weights, which may be for another image size or other classes."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from vit.model import ViT
from vit.predictor import Predictor


def start_from(path: Path, model: ViT, classes: tuple[str, ...]) -> None:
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
    if (channels := saved.card.shape[2]) != model.channels:  # the same response to a grey image
        kernels = weights["embed.weight"].unflatten(1, (channels, -1)).sum(1)
        weights["embed.weight"] = kernels.repeat(1, model.channels) / model.channels
    model.load_state_dict(weights, strict=False)  # a mask token may be new, or no longer needed


def _regrid(table: Tensor, old: tuple[int, int], new: tuple[int, int]) -> Tensor:
    """(rows * columns, dim), from one grid to another."""
    planes = table.T.reshape(1, -1, *old)
    return F.interpolate(planes, new, mode="bicubic")[0].flatten(1).T
