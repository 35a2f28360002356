"""The one form that every source of images takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vit.data.source import LabelTask
from vit.shapes import PixelRange, Shape

Indices = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    source: str = ""  # as --data would name it, from any working directory
    flags: Mapping[str, object] = field(default_factory=dict)  # that it was loaded with
    name: str  # safe as a folder name
    images: NDArray[np.uint8]  # (N, H, W, C), with C 1 or 3
    images_file: Path | None = None  # the .npy that `images` maps, for other processes to map too
    pixel_range: PixelRange | None = None  # of the files, if they are deeper than 8 bits
    names: Sequence[str] = ()  # paths from the data's folder or, without files, row numbers
    task: LabelTask = "classify"  # which says what `labels` are:
    labels: np.ndarray  # (N,) into `classes`, (N, classes) of 0 and 1, (N,) numbers, or all 0
    classes: tuple[str, ...]  # empty for numbers, and if unlabelled
    strata: Indices  # (N,), whose shares a split or a sample keeps: classes, or their like
    groups: Indices  # (N,), equal for related images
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

    def label_texts(self, labels: np.ndarray) -> list[str]:
        """As a table would hold them. `labels` are in the form of this set's own."""
        match self.task:
            case "classify":
                return [self.classes[label] for label in labels.tolist()]
            case "multilabel":
                return [join_tags(row, self.classes) for row in labels]
            case "regress":
                return [f"{number:.7g}" for number in labels.tolist()]
            case "denoise":
                return [""] * len(labels)

    def calibration_rows(self, size: int) -> Indices:
        """About that many validation images, in whole groups, so that the others may train."""
        _, first, inverse = np.unique(self.groups[self.val], return_index=True, return_inverse=True)
        turns = first[inverse]  # where each image's group first appears
        return self.val[np.isin(turns, np.sort(turns)[:size])]

    def leaks(self) -> NDArray[np.bool_]:
        """For each test image, whether its group has an image to train or validate on."""
        return np.isin(self.groups[self.test], self.groups[np.concatenate([self.train, self.val])])


def class_counts(labels: np.ndarray, classes: int) -> Indices:
    """How many images have each class, or each tag."""
    return labels.sum(0, np.int64) if labels.ndim == 2 else np.bincount(labels, minlength=classes)


def join_tags(has: np.ndarray, classes: Sequence[str]) -> str:
    return "|".join(compress(classes, has))
