"""A trained model with its preprocessing, kept in one safetensors file."""

import math
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from vit.model import ViT
from vit.model_card import ModelCard

TOKENS_A_BATCH = 2**14


class Normalise(nn.Module):
    """(B, C, H, W) in 0-1 -> zero mean and unit variance in each channel."""

    gain: Tensor
    offset: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("gain", 1 / torch.tensor(std)[:, None, None])
        self.register_buffer("offset", -torch.tensor(mean)[:, None, None] * self.gain)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.offset.addcmul(pixels, self.gain)

    def undo(self, images: Tensor) -> Tensor:
        """To uint8 (B, H, W, C)."""
        pixels = (images - self.offset) / self.gain
        return (255 * pixels).round().clamp(0, 255).byte().permute(0, 2, 3, 1)


class Predictor(nn.Module):
    """uint8 images (N, H, W, C) -> probabilities (N, classes), or denoised uint8 images."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        self.card = card
        self.normalise = Normalise(card.mean, card.std)
        self.vit = ViT(card.params, card.shape, len(card.classes))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a `model.safetensors`, such as the one in a search's `best/`."""
        predictor = cls(ModelCard.read(path))
        predictor.vit.load_state_dict(load_file(path))
        return predictor.eval()

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.vit(self.normalise(images.permute(0, 3, 1, 2) / 255))
        return outputs.softmax(1) if self.card.classes else self.normalise.undo(outputs)

    @torch.no_grad()
    def predict(self, images: NDArray[np.uint8]) -> np.ndarray:
        """`forward` in float32 on any number of images, a batch at a time."""
        if images.dtype != np.uint8 or images.shape[1:] != self.card.shape:
            raise ValueError(
                f"expected uint8 images of shape (N, {str(self.card.shape)[1:]}, "
                f"got {images.dtype} of shape {images.shape}"
            )
        starts, device = range(0, max(len(images), 1), self.batch_size), self.normalise.gain.device
        batches = (torch.from_numpy(images[at : at + self.batch_size].copy()) for at in starts)
        return torch.cat([self(batch.to(device)).cpu() for batch in batches]).numpy()

    @torch.no_grad()
    def denoise(self, images: NDArray[np.uint8], noise: float) -> tuple[np.ndarray, np.ndarray]:
        """The images with `noise` added, unclipped as in training, and then cleaned."""
        generator = torch.Generator().manual_seed(0)
        pairs = []
        for batch in torch.from_numpy(images).split(self.batch_size):
            pixels = batch.permute(0, 3, 1, 2) / 255
            draws = torch.randn(pixels.shape, generator=generator).to(self.normalise.gain.device)
            noisy = self.normalise(pixels.to(draws.device)) + noise * draws
            pairs.append(torch.stack([*map(self.normalise.undo, (noisy, self.vit(noisy)))]).cpu())
        noisy, cleaned = torch.cat(pairs, dim=1)
        return noisy.numpy(), cleaned.numpy()

    @property
    def batch_size(self) -> int:
        return max(TOKENS_A_BATCH // math.prod(self.vit.grid), 1)


def load_for_use(path: Path | str) -> Predictor:
    """On a GPU if there is one."""
    return Predictor.load(path).to("cuda" if torch.cuda.is_available() else "cpu")


_load_pyfunc = load_for_use  # the name under which MLflow looks for a model's loader
