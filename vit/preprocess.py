"""Between stored images, uint8 (B, H, W, C), and what a model reads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.shapes import Normalisation


def as_pixels(images: Tensor) -> Tensor:
    """uint8 (B, H, W, C) -> float32 (B, C, H, W) in 0-1"""
    return images.permute(0, 3, 1, 2) / 255


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(B, C, H, W). Only shrinking needs antialiasing, which is the slower way."""
    shrinks = size[0] < images.shape[2]
    antialias = shrinks and not (images.is_cuda and len(images) == 0)  # CUDA's kernel needs images
    mode = "bilinear" if shrinks else "bicubic"
    return F.interpolate(images, size, mode=mode, antialias=antialias)


class Normalise(nn.Module):
    """(B, C, H, W) in 0-1 -> zero mean and unit variance in each channel."""

    gain: Tensor
    offset: Tensor

    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        mean, std = normalisation
        self.register_buffer("gain", 1 / torch.tensor(std)[:, None, None])
        self.register_buffer("offset", -torch.tensor(mean)[:, None, None] * self.gain)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.offset.addcmul(pixels, self.gain)

    def undo(self, images: Tensor) -> Tensor:
        """To uint8 (B, H, W, C)."""
        pixels = (images - self.offset) / self.gain
        return (255 * pixels).round().clamp(0, 255).byte().permute(0, 2, 3, 1)
