"""A trained model with its preprocessing, kept in one safetensors file."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor, nn

from vit.model import ViT
from vit.params import Params, Settings, Shape

TOKENS_A_BATCH = 2**14


class ModelCard(Settings):
    """All that prediction needs besides the weights. It is the file's `card` metadata."""

    params: Params
    shape: Shape
    classes: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]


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


class Classifier(nn.Module):
    """uint8 images (N, H, W, C) -> class probabilities (N, classes), in float32."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        self.card = card
        self.normalise = Normalise(card.mean, card.std)
        self.vit = ViT(card.params, card.shape, len(card.classes))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a `model.safetensors`, such as the one in a search's `best/`."""
        with safe_open(path, "pt") as file:
            classifier = cls(ModelCard.model_validate_json(file.metadata()["card"]))
            names = file.keys()
            classifier.vit.load_state_dict({name: file.get_tensor(name) for name in names})
        return classifier.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.vit(self.normalise(images.permute(0, 3, 1, 2) / 255)).softmax(1)

    @torch.no_grad()
    def predict(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """`forward` on any number of images, a batch at a time."""
        if images.dtype != np.uint8 or images.shape[1:] != self.card.shape:
            raise ValueError(
                f"expected uint8 images of shape (N, {str(self.card.shape)[1:]}, "
                f"got {images.dtype} of shape {images.shape}"
            )
        rows, columns = self.card.params.grid(self.card.shape)
        size, device = max(TOKENS_A_BATCH // (rows * columns), 1), self.normalise.gain.device
        probabilities = np.empty((len(images), len(self.card.classes)), np.float32)
        for start in range(0, len(images), size):
            batch = torch.from_numpy(images[start : start + size].copy()).to(device)
            probabilities[start : start + size] = self(batch).cpu()
        return probabilities
