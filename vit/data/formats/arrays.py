"""Images and labels held as arrays, in whatever layout and range they were saved."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BufferedIOBase
from typing import IO

import numpy as np

from vit.data.cache import cache_folder
from vit.data.decode import Pixels
from vit.data.labels import label_names
from vit.data.pictures import CHANNELS, ROUNDING
from vit.data.source import Label, Part, Ranging, Source, Split, some, split_named, words
from vit.errors import InputError

IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
NORMALISED = 16  # floats that stay below this were divided by their spread


@dataclass(frozen=True)
class Scaled:
    """Makes one image at a time 8-bit, so that the array need not fit in memory."""

    images: np.ndarray
    scale: float

    def __iter__(self) -> Iterator[Pixels]:
        return (np.rint(image * np.float32(self.scale)).astype(np.uint8) for image in self.images)


@contextmanager
def unpacked(stream: IO[bytes] | BufferedIOBase) -> Iterator[str]:
    """The name of a temporary copy of `stream`. A map of it outlives the name."""
    with tempfile.NamedTemporaryFile(dir=cache_folder()) as copy:  # /tmp may itself be memory
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield copy.name


def read_arrays(
    source: Source, arrays: Collection[str], read: Callable[[str], np.ndarray]
) -> list[Part]:
    """Pair images with labels by names such as `x_train`, `val_labels` or `t10k-images`."""
    labels = [name for name in arrays if words(name) & LABEL_WORDS]
    images = [name for name in arrays if words(name) & IMAGE_WORDS and name not in labels]
    labelled = source.options.labelled
    if not labelled:
        arrays = [name for name in arrays if name not in labels]
        images, labels = arrays if len(arrays) == 1 else images, []
    parts, stacks, used = [], [], set()
    for split in (None, *Split):
        x, y = (
            [name for name in names if split_named(name) is split] for names in (images, labels)
        )
        if len(x) > 1 or len(y) > 1:
            raise InputError(
                f"{source.path} holds several arrays for one purpose: {some(x + y)}. "
                "Keep one for each split."
            )
        if x and (y or not labelled):
            origin, stack = f"{source.path} ({some(x + y)})", np.asarray(read(x[0]))
            names = _labels(origin, stack, read(y[0])) if y else None
            stacks.append(pixels := _channels_last(origin, stack))
            parts.append(
                Part(
                    origin=origin,
                    images=pixels,
                    labels=names or [None] * len(stack),
                    split=split or Split.TRAIN,
                    heading=y[0] if y else None,
                )
            )
            used |= {*x, *y}
    wanted = "images with labels" if labelled else "images"
    if not parts:
        raise InputError(
            f"{source.path} has no {wanted} among: {some(arrays) or 'nothing'}. Name "
            "them like x_train and y_train, or train-images and train-labels."
        )
    if len(parts) > 1 and any(split_named(name) is None for name in used):
        raise InputError(
            f"{source.path} holds {some(sorted(used))}, of which only some name a split. "
            "Put train, val or test in every name."
        )
    if unused := [name for name in arrays if name not in used]:
        source.notes.append(f"Left out what is not named as {wanted}: {some(unused)}.")
    return _on_one_scale(parts, stacks, source.options.pixel_range)


def _labels(origin: str, images: np.ndarray, labels: np.ndarray) -> list[Label]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and len(labels) == len(images):
        return label_names((np.flatnonzero(row).tolist() for row in labels), origin)  # one-hot
    if labels.shape != images.shape[:1] or not labels.ndim:
        raise InputError(
            f"{origin}: the images have shape {images.shape} and the labels {labels.shape}. "
            "Save N images along the first axis, with one label each."
        )
    return label_names(labels.tolist(), origin)


def _channels_last(origin: str, images: np.ndarray) -> np.ndarray:
    layouts = []
    if images.ndim == 3:
        layouts = [images[..., None]]
    elif images.ndim == 4:
        layouts = [images, images.transpose(0, 2, 3, 1)]
    layouts = [x for x in layouts if x.shape[3] in CHANNELS and min(x.shape[1:3]) > 3]
    if len(layouts) != 1:
        problem = "could have channels first or last" if layouts else "is not a stack of images"
        raise InputError(
            f"{origin}: the shape {images.shape} {problem}. Save (N, H, W), (N, H, W, C) or "
            "(N, C, H, W), with 1, 3 or 4 channels and sides of at least 5."
        )
    return layouts[0]


def _on_one_scale(parts: list[Part], stacks: list[np.ndarray], ranging: Ranging) -> list[Part]:
    """A dark test split must not pass for one of another scale."""
    extremes: dict[object, list[np.generic]] = defaultdict(list)
    keys = [n if ranging == "type" else images.dtype for n, images in enumerate(stacks)]
    for key, part, images in zip(keys, parts, stacks, strict=True):
        if images.dtype.kind not in "buif":
            raise InputError(
                f"{part.origin}: the images are of type {images.dtype}. Save them as uint8."
            )
        extremes[key] += [images.min(initial=0), images.max(initial=0)]
    return [
        replace(part, images=_scaled(part.origin, images, np.array(extremes[key]), ranging))
        for key, part, images in zip(keys, parts, stacks, strict=True)
    ]


def _scaled(
    origin: str, images: np.ndarray, extremes: np.ndarray, ranging: Ranging
) -> np.ndarray | Scaled:
    """Deeper images stay as they are, for the decoder to scale."""
    low, high = float(extremes.min()), float(extremes.max())
    if low > -ROUNDING and high < 1 + ROUNDING:
        scale = 255.0
    # Floats that peak just above 1 are not on a 0-255 scale: they would all come out black.
    elif low >= 0 and high <= 255 and (images.dtype.kind != "f" or high >= NORMALISED):
        return images if images.dtype == np.uint8 else Scaled(images, 1)
    elif ranging != "type" and NORMALISED < max(high, -low) < np.inf:
        return images
    elif images.dtype.kind == "u" and images.dtype.itemsize == 2:
        scale = 255 / 65535
    else:
        raise InputError(
            f"{origin}: the pixels run from {low:g} to {high:g}. "
            "Save them in 0-1 or 0-255, without normalising."
        )
    return Scaled(images, scale)
