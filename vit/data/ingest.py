"""Decode a source's images, once, into a cache entry."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from vit.data import cache
from vit.data.decode import Picture, Pixels, UnreadableImage, decode, native_shape
from vit.data.labels import UNLABELLED, check_classes, number_classes
from vit.data.parallel import map_pictures
from vit.data.sizing import choose_shape
from vit.data.source import Part, Source, Split, some
from vit.errors import InputError
from vit.shapes import Shape

T = TypeVar("T")

# All that loading needs to know of an image, so that it never reads the pixels again.
ROW = np.dtype(
    [
        ("label", np.int64),
        ("split", np.int64),  # as the source gives it
        ("content_hash", np.uint64),  # of the original, so no name or resize changes it
        ("pixel_hash", np.uint64),  # equal for duplicates
        ("moments", np.float64, (2, 3)),  # each channel's mean and mean square, in 0-1
    ]
)


def ingest(source: Source, parts: list[Part], folder: Path) -> None:
    labelled = source.options.labelled
    splits = np.concatenate([np.full(len(part.labels), part.split, int) for part in parts])
    classes, labels = (
        number_classes(parts, splits, source.notes) if labelled else ([], np.zeros_like(splits))
    )
    usable = labels != UNLABELLED
    unreadable: list[str] = []

    def check() -> None:
        if unreadable and not source.options.skip_unreadable:
            raise InputError(
                f"{len(unreadable):,} of the images in {source.path} cannot be read. Replace or "
                "remove them, or pass --skip-unreadable.\n  " + some(unreadable, "\n  ", most=20)
            )
        if labelled:
            check_classes(str(source.path), classes, labels[usable], splits[usable])
        elif Split.TRAIN not in splits[usable]:
            raise InputError(f"{source.path} has no images to train on. Add a `train` split.")

    def over_usable(function: Callable[[Picture], T], title: str) -> Iterator[tuple[int, T]]:
        wanted = np.flatnonzero(usable).tolist()
        pictures = compress(chain.from_iterable(part.images for part in parts), usable.tolist())
        results = map_pictures(
            function, pictures, count=len(wanted), title=title, in_process=arrays
        )
        for row, result in zip(wanted, results, strict=True):
            if isinstance(result, UnreadableImage):
                usable[row] = False
                unreadable.append(f"{_locate(parts, row)}: {result.cause}")
            else:
                yield row, result
        check()

    check()
    # Pixels that are already decoded would take longer to send to a worker than to handle here.
    arrays = isinstance(next(chain.from_iterable(part.images for part in parts)), np.ndarray)
    shapes = [shape for _, shape in over_usable(native_shape, "Measuring images")]
    shape = choose_shape(
        shapes, source.options.image_size, source.options.for_backbone, source.notes
    )

    rows = np.zeros(len(labels), ROW)
    # Written in order rather than through a map: memory stays flat, and a full disk raises.
    with (folder / cache.IMAGES).open("wb") as file:
        _write_header(file, len(shapes), shape)
        for row, (pixels, *facts) in over_usable(
            partial(_decode_and_measure, shape), "Decoding images"
        ):
            file.write(pixels.tobytes())
            rows[row] = (labels[row], splits[row], *facts)
        _write_header(file, int(usable.sum()), shape)  # NumPy pads it so that the count can change

    if unreadable:
        source.notes.append(f"Skipped {len(unreadable):,} unreadable: {some(unreadable, '; ')}.")
    cache.write_index(folder, rows[usable], classes, source.notes)


def _decode_and_measure(shape: Shape, picture: Picture) -> tuple[Pixels, int, int, np.ndarray]:
    original = picture.read_bytes() if isinstance(picture, Path) else picture
    pixels = decode(original, shape)
    channels = np.ascontiguousarray(pixels.reshape(-1, shape[2]).T) / 255  # (C, H * W)
    moments = np.array([channels.sum(1), np.square(channels).sum(1)]) / channels.shape[1]
    return pixels, _hash(original), _hash(pixels), moments


def _hash(content: bytes | Pixels) -> int:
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
