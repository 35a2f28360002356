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

from vit.errors import InputError
from vit.gpu import gpu_fault
from vit.model import ViT
from vit.model_config import ModelConfig
from vit.preprocess import Normalise, as_pixels
from vit.tasks import load_task
from vit.tasks.calibrating import calibrated
from vit.tensor_files import read_arrays

TOKENS_A_BATCH = 2**14


class Predictor(nn.Module):
    """uint8 images (N, H, W, C) -> the task's predictions, such as probabilities (N, classes)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.task = config, load_task(config.task)
        self.normalise = Normalise(config.normalisation)
        self.vit = ViT(config.params, config.shape, config.head)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a `model.safetensors`, such as the one in a search's `best/`."""
        if not (config := ModelConfig.read(path)).is_whole:
            raise InputError(f"{path} holds only what its trial trained. Give its search's best/.")
        predictor = cls(config)
        weights = {name: torch.from_numpy(each) for name, each in read_arrays(path).items()}
        predictor.vit.load_state_dict(weights)
        return predictor.eval()

    def forward(self, images: Tensor) -> Tensor:
        self._check(images)
        return self._predictions(self.normalise(as_pixels(images)))

    @torch.no_grad()
    def predict(self, images: NDArray[np.uint8]) -> np.ndarray:
        """`forward` in float32 on any number of images, a batch at a time."""
        return torch.cat([self(batch).cpu() for batch in self._batches(images)]).numpy()

    @torch.no_grad()
    def predict_corrupted(self, images: NDArray[np.uint8]) -> tuple[np.ndarray, np.ndarray]:
        """The images as training would damage them, and the predictions for those, unclipped."""
        generator = torch.Generator(self.normalise.gain.device).manual_seed(0)
        seen, predictions = [], []
        for batch in self._batches(images):
            inputs = self.task.corrupt(self.normalise(as_pixels(batch)), generator)
            seen.append(self.normalise.undo(inputs).cpu())
            predictions.append(self._predictions(inputs).cpu())
        return torch.cat(seen).numpy(), torch.cat(predictions).numpy()

    @property
    def batch_size(self) -> int:
        return max(TOKENS_A_BATCH // math.prod(self.vit.grid), 1)

    def _predictions(self, inputs: Tensor) -> Tensor:
        outputs = calibrated(self.vit(inputs), self.config.calibration)
        return self.task.predictions(outputs, self.normalise)

    def _check(self, images: Tensor | np.ndarray) -> None:
        """Floats from 0 to 1 would pass for a black image."""
        if images.dtype not in (torch.uint8, np.uint8) or images.shape[1:] != self.config.shape:
            raise ValueError(
                f"expected uint8 images of shape (N, {str(self.config.shape)[1:]}, with values "
                f"from 0 to 255, got {images.dtype} of shape {tuple(images.shape)}"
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
