"""Masks that lie among the images would be taken for examples, and give the answer away."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vit.data.decode import UnreadableImage, decode, native_shape
from vit.data.source import some
from vit.errors import InputError

WORD = r"masks?|seg|segmentations?|gt|ground[_ -]?truth|labels?|annotations?"
IN_NAME = re.compile(rf"([_. -]({WORD}))([_ -]?\d+)?$", re.I)
IN_FOLDER = re.compile(WORD, re.I)
CHECKED_PAIRS = 12
MOST_LEVELS, FLAT = 4, 0.9  # a mask has that share of its pixels at so few greys


def refuse_masks(root: Path, images: Sequence[Path]) -> None:
    # Folders such as cat/images and cat/masks count as one.
    has_folders = any(IN_FOLDER.fullmatch(folder.name) for folder in {f.parent for f in images})
    namesakes = defaultdict(list)
    for file in images:
        home = file.parent.parent if has_folders else file.parent
        namesakes[home, IN_NAME.sub("", file.stem)].append(file)
    sets = [files for files in namesakes.values() if len(files) > 1]
    checked = sets[:: -(-len(sets) // CHECKED_PAIRS) or 1]
    pairs = [pair for files in checked if (pair := _image_and_mask(files))]
    if 2 * len(pairs) > len(checked) and (pattern := _pattern(*pairs[0])):
        shown = (" and ".join(str(file.relative_to(root)) for file in pair) for pair in pairs[:2])
        raise InputError(
            f"{root} has {len(sets):,} pairs of an image and its mask, such as "
            f"{some(shown, '; ')}. Leave the masks out with --exclude {shlex.quote(pattern)}."
        )


def _image_and_mask(files: list[Path]) -> tuple[Path, Path] | None:
    try:
        flatness = {file: _flatness(file) for file in files[:4]}
    except UnreadableImage:  # loading reports it
        return None
    image, *_, mask = sorted(flatness, key=flatness.__getitem__)
    return (image, mask) if flatness[image] < FLAT <= flatness[mask] else None


def _flatness(file: Path) -> float:
    height, width, _ = native_shape(file)
    counts = np.bincount(decode(file, (height, width, 1)).ravel())
    return float(np.sort(counts)[-MOST_LEVELS:].sum() / counts.sum())


def _pattern(image: Path, mask: Path) -> str | None:
    if marked := IN_NAME.search(mask.stem):
        return f"*{marked[1]}*"
    if mask.parent != image.parent:
        return mask.parent.name if IN_FOLDER.fullmatch(mask.parent.name) else None
    return f"*{mask.suffix}" if mask.suffix.lower() != image.suffix.lower() else None
