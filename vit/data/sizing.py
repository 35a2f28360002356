"""The one shape that all of a data set's images are given."""

import math
from collections.abc import Sequence

import numpy as np

from vit.shapes import Shape

MAX_KEPT_SIDE = 224
# The models are small, so larger images shrink to about the area of this square.
TYPICAL_SIDE, MAX_CHOSEN_SIDE = 96, 128
# For a backbone they are stretched to a square. Each of these sides has many divisors.
BACKBONE_SIDES, MANY_IMAGES = (16, 24, 48, 72, 120, 240), 20_000
MAX_PATCH, MAX_PATCHES = 32, 1024


def choose_shape(
    shapes: Sequence[Shape], image_size: int | None, for_backbone: bool, notes: list[str]
) -> Shape:
    """Colour if any image is. The size is the one asked for, the images' own, or one near it."""
    sizes = {shape[:2] for shape in shapes}
    median_height, median_width = (round(side) for side in np.median(shapes, axis=0)[:2])
    height, width = median_height, median_width
    if image_size is not None:
        height = width = image_size
    elif len(sizes) > 1 or not _fits_patches(height, width):
        is_square = for_backbone and is_large_enough(height, width)
        height, width = (
            _square_size(height, width, len(shapes)) if is_square else _round_size(height, width)
        )

    if sizes != {(height, width)}:
        before = f"{median_height}x{median_width}"
        if len(sizes) > 1:
            before = f"{len(sizes):,} sizes around {before}"
        notes.append(
            f"Images were resized from {before} to {height}x{width} (height x width), "
            f"without cropping.{'' if image_size else ' --image-size sets another size.'}"
        )
    return height, width, max(shape[2] for shape in shapes)


def is_large_enough(height: int, width: int) -> bool:
    """For a backbone to find something in that a model from scratch would not."""
    return height * width >= BACKBONE_SIDES[0] ** 2


def _square_size(height: int, width: int, images: int) -> tuple[int, int]:
    # At the largest side, many images would fill the disk.
    sides = BACKBONE_SIDES if images <= MANY_IMAGES else BACKBONE_SIDES[:-1]
    side = next((side for side in sides if side**2 >= height * width), sides[-1])
    return side, side


def _fits_patches(height: int, width: int) -> bool:
    """Whether a search has at least two patch sizes to choose from."""
    patches = [
        patch
        for patch in range(2, min(MAX_PATCH, height // 2, width // 2) + 1)
        if height % patch == width % patch == 0 and height * width <= MAX_PATCHES * patch**2
    ]
    return max(height, width) <= MAX_KEPT_SIDE and len(patches) >= 2


def _round_size(height: int, width: int) -> tuple[int, int]:
    scale = min(1, TYPICAL_SIDE / math.sqrt(height * width), MAX_CHOSEN_SIDE / max(height, width))
    step = 16 if scale * min(height, width) >= 64 else 8
    height, width = (step * max(1, round(side * scale / step)) for side in (height, width))
    return height, width
