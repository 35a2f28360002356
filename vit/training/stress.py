"""Fixed damage for evaluation. It depends only on an image's place in its split."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from vit.params import Shape
from vit.pixels import as_pixels
from vit.stress_sets import draw_fills, draw_masks
from vit.training.job import NOISE

MASKS, FILLS = 251, 128  # coprime, so that 32,128 images get different pairs


class Stress:
    def __init__(self, shape: Shape, device: torch.device) -> None:
        self.shape, self.device, rng = shape, device, np.random.default_rng(0)
        self.masks = torch.from_numpy(draw_masks(*shape[:2], MASKS, rng)).to(device)
        self.fills = torch.from_numpy(draw_fills(shape, FILLS, rng)).to(device)

    def occlude(self, pixels: Tensor, places: Tensor, which: Tensor) -> Tensor:
        """`pixels` (B, C, H, W) in 0-1, under stress set number `which` (B,)."""
        fills = as_pixels(self.fills[places % FILLS])
        return fills.where(self.masks[which, places % MASKS][:, None], pixels)

    def occlude_in_turn(self, pixels: Tensor, places: Tensor) -> Tensor:
        """Splits run through the classes in turn too: `// 7` keeps the two out of step."""
        return self.occlude(pixels, places, (places + places // 7) % len(self.masks))

    def add_noise(self, images: Tensor, places: Tensor) -> Tensor:
        return images + self._noise[places % MASKS]

    @cached_property
    def _noise(self) -> Tensor:
        height, width, channels = self.shape
        draws = np.random.default_rng(0).standard_normal(
            (MASKS, channels, height, width), np.float32
        )
        return torch.from_numpy(NOISE * draws).to(self.device)
