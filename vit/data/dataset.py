"""The one form that every source of images takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vit.shapes import Shape

Indices = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    name: str  # safe as a folder name
    images: NDArray[np.uint8]  # (N, H, W, C), with C 1 or 3
    images_file: Path | None = None  # the .npy that `images` maps, for other processes to map too
    labels: Indices  # (N,) into `classes`; all 0 if unlabelled
    classes: tuple[str, ...]  # empty if unlabelled
    train: Indices  # the three splits: disjoint rows of `images`, none empty
    val: Indices
    test: Indices
    mean: tuple[float, ...]  # of each channel over the training images, in 0-1
    std: tuple[float, ...]  # likewise, and never 0
    fingerprint: str  # of pixels, labels, classes and splits; not of where the files are
    hashes: NDArray[np.uint64]  # (N, 2): each image's content hash and pixel hash
    mirror_safe: bool | None  # whether a mirrored image keeps its label; None on a user's own data
    notes: tuple[str, ...] = ()  # what the user should know: a resize, skipped files, duplicates

    @property
    def shape(self) -> Shape:
        height, width, channels = self.images.shape[1:]
        return height, width, channels
