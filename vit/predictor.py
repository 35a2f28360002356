"""A trained model with its preprocessing, kept in one safetensors file."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from vit.cpu import cached_batch
from vit.data.decode import Picture, Pixels, decode
from vit.data.files import image_files
from vit.data.pictures import Images, as_picture, each_image
from vit.errors import InputError
from vit.gpu import gpu_fault
from vit.model import ViT
from vit.model_config import ModelConfig, find_model
from vit.preprocess import Normalise, as_pixels
from vit.shapes import PixelRange
from vit.tasks import load_spec, load_task
from vit.tasks.calibrating import calibrated
from vit.tensor_files import read_arrays

GPU_BATCH_PATCHES = 2**14


class Predictor(nn.Module):
    """uint8 images (N, H, W, C) -> the task's predictions, such as probabilities (N, classes)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.task = config, load_task(config.task)
        self.normalise = Normalise(config.normalisation)
        self.vit = ViT(config.params, config.shape, config.head)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """From a search's folder, its `best/`, or a `model.safetensors`."""
        path = Path(path).expanduser()
        path = path if path.is_file() else find_model(path)
        if not (config := ModelConfig.read(path)).is_whole:
            raise InputError(f"{path} holds only what its trial trained. Give its search's best/.")
        predictor = cls(config)
        weights = {name: torch.from_numpy(each) for name, each in read_arrays(path).items()}
        predictor.vit.load_state_dict(weights)
        return predictor.eval()

    def forward(self, images: Tensor) -> Tensor:
        self._check(images)
        return self._predictions(self.normalise(as_pixels(images.to(self.normalise.gain.device))))

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order of the probabilities."""
        return self.config.classes

    @torch.no_grad()
    def predict(self, images: Images) -> np.ndarray:
        """A row for each of any number of paths, PIL images or arrays, of any size."""
        return torch.cat([self(batch).cpu() for batch in self._batches(images)]).numpy()

    def labels(self, images: Images) -> list[Any]:
        """For each image its class, its list of tags or its number, as the task has it."""
        return self.as_labels(self.predict(images))

    def as_labels(self, predictions: np.ndarray) -> list[Any]:
        return load_spec(self.config.task).labels(
            predictions, self.classes, self.config.calibration
        )

    @torch.no_grad()
    def predict_corrupted(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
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
        patches = math.prod(self.vit.grid)
        if self.normalise.gain.is_cpu:
            return cached_batch(patches)
        return max(GPU_BATCH_PATCHES // patches, 1)

    def _predictions(self, inputs: Tensor) -> Tensor:
        outputs = calibrated(self.vit(inputs), self.config.calibration)
        return self.task.predictions(outputs, self.normalise)

    def _check(self, images: Tensor) -> None:
        """Floats from 0 to 1 would pass for a black image."""
        if images.dtype != torch.uint8 or images.shape[1:] != self.config.shape:
            raise ValueError(
                f"expected uint8 images of shape (N, {str(self.config.shape)[1:]}, with values "
                f"from 0 to 255, got {images.dtype} of shape {tuple(images.shape)}"
            )

    def _batches(self, images: Images) -> Iterator[Tensor]:
        """Decoded as in training. No images are one empty batch."""
        if (
            isinstance(images, np.ndarray)
            and images.dtype == np.uint8
            and images.max(initial=0) == 1
        ):
            raise ValueError("expected uint8 images, with values from 0 to 255, got only 0 and 1")
        pictures = map(as_picture, each_image(images, self.config.shape[2]))
        decoded = map(self._decode, chain.from_iterable(map(_with_folders_opened, pictures)))
        batches = batched(decoded, self.batch_size, strict=False)
        for batch in chain([next(batches, ())], batches):
            stack = np.array(batch, np.uint8).reshape(-1, *self.config.shape)
            yield torch.from_numpy(stack).to(self.normalise.gain.device)

    def _decode(self, picture: Picture) -> Pixels:
        config = self.config
        if isinstance(picture, np.ndarray) and picture.dtype != np.uint8:
            picture = _on_known_scale(picture, config.pixel_range)
        return decode(picture, config.shape, config.pixel_range)


def _with_folders_opened(picture: Picture) -> Sequence[Picture]:
    return image_files([picture]) if isinstance(picture, Path) else [picture]


def _on_known_scale(values: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    """Bytes in a wider type, or deep pixels as files hold them. Others might be on any scale."""
    low, high, is_whole = values.min(), values.max(), values.dtype.kind in "iu"
    if pixel_range and (is_whole or high > 1 or pixel_range[1] <= 1):
        return values
    if is_whole and low >= 0 and high <= 255:
        return values.astype(np.uint8)
    if values.dtype == np.uint16:
        return values
    raise ValueError(
        f"expected uint8 images, with values from 0 to 255, got {values.dtype} from {low:g} to "
        f"{high:g}"
    )


def load_for_use(path: Path | str) -> Predictor:
    """On a GPU if there is one that works."""
    predictor = Predictor.load(path)
    if not torch.cuda.device_count():  # unlike `is_available`, this counts one with an old driver
        return predictor
    if fault := gpu_fault():
        print(f"The GPU cannot be used, so the CPU predicts: {fault}.", file=sys.stderr)
        return predictor
    return predictor.cuda()
