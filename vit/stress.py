"""Fixed damage for evaluation. It depends only on an image's index in its split."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from vit.preprocess import as_pixels
from vit.shapes import Shape
from vit.stress_sets import draw_fills, draw_masks

MASKS, FILLS = 251, 128  # coprime, so that 32,128 images get different pairs


class Stress:
    def __init__(self, shape: Shape, device: torch.device) -> None:
        rng = np.random.default_rng(0)
        self.masks = torch.from_numpy(draw_masks(*shape[:2], MASKS, rng)).to(device)
        self.fills = torch.from_numpy(draw_fills(shape, FILLS, rng)).to(device)
        self.sets = [partial(self._occlude_alike, number) for number in range(len(self.masks))]

    def occlude(self, pixels: Tensor, indices: Tensor, which: Tensor) -> Tensor:
        """`pixels` (B, C, H, W) in 0-1, under stress set number `which` (B,)."""
        fills = as_pixels(self.fills[indices % FILLS])
        return fills.where(self.masks[which, indices % MASKS][:, None], pixels)

    def occlude_in_turn(self, pixels: Tensor, indices: Tensor) -> Tensor:
        """Splits run through the classes in turn too: `// 7` keeps the two out of step."""
        return self.occlude(pixels, indices, (indices + indices // 7) % len(self.masks))

    def _occlude_alike(self, number: int, pixels: Tensor, indices: Tensor) -> Tensor:
        return self.occlude(pixels, indices, torch.full_like(indices, number))
