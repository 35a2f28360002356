"""Decode a source's images, once, into a cache entry."""

import hashlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vit.data import cache, groups, near_copies
from vit.data.decode import Picture, Pixels, UnreadableImage, as_image, decode, measure
from vit.data.deep_pixels import choose_range
from vit.data.labels import UNLABELLED
from vit.data.parallel import map_pictures
from vit.data.sizing import choose_shape
from vit.data.source import NO_GROUPS, Part, Ranging, Source, some
from vit.data.targets import read_targets
from vit.errors import InputError
from vit.shapes import PixelRange, Shape

# All that loading needs to know of an image, so that it never reads the pixels again.
ROW = np.dtype(
    [
        ("stratum", np.int64),
        ("split", np.int64),  # as the source gives it
        ("group", np.int64),
        ("content_hash", np.uint64),  # of the original, so no name or resize changes it
        ("pixel_hash", np.uint64),  # equal for duplicates
        ("moments", np.float64, (2, 3)),  # each channel's mean and mean square, in 0-1
    ]
)
LEVELS = np.arange(256) / 255


class Decoded(NamedTuple):
    pixels: Pixels
    thumbnail: np.ndarray | None  # if near-copies are sought
    facts: tuple[int, int, np.ndarray]  # the last fields of ROW


class Passes:
    """Goes over a source's images, and keeps track of those that can be used."""

    def __init__(self, source: Source, parts: list[Part]) -> None:
        self.source, self.parts = source, parts
        self.splits = np.concatenate([np.full(len(part.labels), part.split, int) for part in parts])
        self.targets = read_targets(source, parts, self.splits)
        self.usable = self.targets.strata != UNLABELLED
        self.unreadable: list[str] = []
        self._check()

    def over_usable[T](
        self, function: Callable[[Picture], T], title: str
    ) -> Iterator[tuple[int, T]]:
        wanted = np.flatnonzero(self.usable).tolist()
        # Pixels that are already decoded would take longer to send to a worker than to handle here.
        arrays = isinstance(next(self._pictures()), np.ndarray)
        pictures = compress(self._pictures(), self.usable.tolist())
        results = map_pictures(
            function, pictures, count=len(wanted), title=title, in_process=arrays
        )
        for row, result in zip(wanted, results, strict=True):
            if isinstance(result, UnreadableImage):
                self.usable[row] = False
                self.unreadable.append(f"{_locate(self.parts, row)}: {result.cause}")
            else:
                yield row, result
        self._check()

    def _pictures(self) -> Iterator[Picture]:
        return chain.from_iterable(part.images for part in self.parts)

    def _check(self) -> None:
        path, unreadable = self.source.path, self.unreadable
        if unreadable and not self.source.options.skip_unreadable:
            raise InputError(
                f"{len(unreadable):,} of the images in {path} cannot be read. Replace or "
                "remove them, or pass --skip-unreadable.\n  " + some(unreadable, "\n  ", most=20)
            )
        if not self.source.options.model_shape:
            self.targets.check(str(path), self.usable, self.splits)
        elif not self.usable.any():
            raise InputError(f"{path} has no readable image with a label. Add some.")


def ingest(source: Source, parts: list[Part], folder: Path) -> None:
    passes, names, notes = Passes(source, parts), _names(source, parts), source.notes
    named = groups.named_groups(source, parts, names)
    seeks_copies = groups.UNNAMED in named and source.options.group != NO_GROUPS
    shape, pixel_range = _choose_format(source, passes)
    outside = _files_outside(source, parts)
    outside_stamp, targets, usable = cache.stamp_of(outside), passes.targets, passes.usable

    rows = np.zeros(len(names), ROW)
    thumbnails = np.zeros((len(names), seeks_copies * near_copies.SIDE**2), np.int16)
    # Written in order rather than through a map: memory stays flat, and a full disk raises.
    with (folder / cache.IMAGES).open("wb") as file:
        _write_header(file, int(usable.sum()), shape)
        function = partial(_decode_and_measure, shape, pixel_range, seeks_copies)
        for row, decoded in passes.over_usable(function, "Decoding images"):
            file.write(decoded.pixels.tobytes())
            rows[row] = (targets.strata[row], passes.splits[row], 0, *decoded.facts)
            if decoded.thumbnail is not None:
                thumbnails[row] = decoded.thumbnail
        _write_header(file, int(usable.sum()), shape)  # NumPy pads it so that the count can change

    rows, thumbnails = rows[usable], thumbnails if usable.all() else thumbnails[usable]
    rows["group"] = groups.all_groups(
        rows, named[usable], thumbnails if seeks_copies else None, notes
    )
    if unreadable := passes.unreadable:
        notes.append(f"Skipped {len(unreadable):,} unreadable: {some(unreadable, '; ')}.")
    about = cache.About(
        task=targets.task,
        classes=targets.classes,
        names=list(compress(names, usable.tolist())),
        pixel_range=pixel_range,
        notes=notes,
        outside=outside,
        outside_stamp=outside_stamp,
    )
    cache.write_index(folder, rows, targets.labels[usable], about)


def _choose_format(source: Source, passes: Passes) -> tuple[Shape, PixelRange | None]:
    options, notes = source.options, source.notes
    if options.model_shape:
        return options.model_shape, _given_range(options.pixel_range)
    shapes, extents = [], []
    for _, (shape, extent) in passes.over_usable(measure, "Measuring images"):
        shapes.append(shape)
        extents += [extent] if extent else []
    shape = choose_shape(shapes, options.image_size, options.for_backbone, notes)
    if options.pixel_range == "data":
        return shape, choose_range(extents, len(shapes), notes)
    return shape, _given_range(options.pixel_range)


def _given_range(ranging: Ranging) -> PixelRange | None:
    return None if isinstance(ranging, str) else ranging


def _names(source: Source, parts: list[Part]) -> list[str]:
    folder, names = f"{source.folder}{os.sep}", list[str]()
    for part in parts:
        if isinstance(part.images, list):
            names += (str(file).removeprefix(folder) for file in part.images)
        else:
            names += part.names or map(str, range(len(names), len(names) + len(part.labels)))
    return names


def _files_outside(source: Source, parts: list[Part]) -> list[str]:
    listed = {str(file) for part in parts if isinstance(part.images, list) for file in part.images}
    return sorted(listed.difference(map(str, source.files)))


def _decode_and_measure(
    shape: Shape, pixel_range: PixelRange | None, with_thumbnail: bool, picture: Picture
) -> Decoded:
    original = picture.read_bytes() if isinstance(picture, Path) else picture
    pixels = decode(original, shape, pixel_range)
    thumbnail = near_copies.thumbnail(pixels) if with_thumbnail else None
    return Decoded(pixels, thumbnail, (_hash(original), _hash(pixels), _moments(pixels)))


def _moments(pixels: Pixels) -> np.ndarray:
    """(2, C). From a histogram, since converting every pixel takes as long as decoding it."""
    counts = np.reshape(as_image(pixels).histogram(), (-1, len(LEVELS)))
    return np.array([LEVELS, LEVELS**2]) @ counts.T / counts[0].sum()


def _hash(content: bytes | np.ndarray) -> int:
    data = content if isinstance(content, bytes) else content.tobytes()
    return int.from_bytes(hashlib.sha256(data).digest()[:8])


def _write_header(file: BinaryIO, count: int, shape: Shape) -> None:
    file.seek(0)
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, *shape)}
    np.lib.format.write_array_header_1_0(file, header)


def _locate(parts: list[Part], row: int) -> str:
    for part in parts:
        if row < len(part.labels):
            break
        row -= len(part.labels)
    return str(part.images[row]) if isinstance(part.images, list) else f"{part.origin}, row {row}"
