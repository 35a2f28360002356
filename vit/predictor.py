"""A trained model with its preprocessing, kept in one safetensors file."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vit.gpu import gpu_fault
from vit.model import ViT
from vit.model_card import ModelCard
from vit.pixels import Normalise, as_pixels
from vit.tensor_files import read_arrays

TOKENS_A_BATCH = 2**14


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
        weights = {name: torch.from_numpy(each) for name, each in read_arrays(path).items()}
        predictor.vit.load_state_dict(weights)
        return predictor.eval()

    def forward(self, images: Tensor) -> Tensor:
        self._check(images)
        outputs = self.vit(self.normalise(as_pixels(images)))
        return outputs.softmax(1) if self.card.classes else self.normalise.undo(outputs)

    @torch.no_grad()
    def predict(self, images: NDArray[np.uint8]) -> np.ndarray:
        """`forward` in float32 on any number of images, a batch at a time."""
        return torch.cat([self(batch).cpu() for batch in self._batches(images)]).numpy()

    @torch.no_grad()
    def denoise(self, images: NDArray[np.uint8], noise: float) -> tuple[np.ndarray, np.ndarray]:
        """The images with `noise` added, unclipped as in training, and then cleaned."""
        generator = torch.Generator().manual_seed(0)
        pairs = []
        for batch in self._batches(images):
            clean = self.normalise(as_pixels(batch))
            noisy = clean + noise * torch.randn(clean.shape, generator=generator).to(clean.device)
            pairs.append(torch.stack([*map(self.normalise.undo, (noisy, self.vit(noisy)))]).cpu())
        noisy, cleaned = torch.cat(pairs, dim=1)
        return noisy.numpy(), cleaned.numpy()

    @property
    def batch_size(self) -> int:
        return max(TOKENS_A_BATCH // math.prod(self.vit.grid), 1)

    def _check(self, images: Tensor | np.ndarray) -> None:
        """Floats from 0 to 1 would pass for a black image."""
        if images.dtype not in (torch.uint8, np.uint8) or images.shape[1:] != self.card.shape:
            raise ValueError(
                f"expected uint8 images of shape (N, {str(self.card.shape)[1:]}, with values from "
                f"0 to 255, got {images.dtype} of shape {tuple(images.shape)}"
            )

    def _batches(self, images: NDArray[np.uint8]) -> Iterator[Tensor]:
        """Copies, since `images` may be read-only. No images are one empty batch."""
        self._check(images)
        for start in range(0, max(len(images), 1), self.batch_size):
            batch = torch.from_numpy(images[start : start + self.batch_size].copy())
            yield batch.to(self.normalise.gain.device)


def load_for_use(path: Path | str) -> Predictor:
    """On a GPU if there is one that works."""
    predictor = Predictor.load(path)
    if not torch.cuda.device_count():  # unlike `is_available`, this counts one with an old driver
        return predictor
    if fault := gpu_fault():
        print(f"The GPU cannot be used, so the CPU predicts: {fault}.", file=sys.stderr)
        return predictor
    return predictor.cuda()
