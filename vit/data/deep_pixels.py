"""Images of more than 8 bits. One scale serves a whole set, so brightness stays comparable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from vit.errors import InputError
from vit.shapes import PixelRange

TWELVE_BITS = 4095
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
OTHER_BYTE_ORDER = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}


class Extent(NamedTuple):
    """Of one image's values."""

    low: float
    high: float
    is_float: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "Extent":
        if not np.isfinite(values).all():
            raise ValueError("some of its values are NaN or infinite")
        return cls(float(values.min()), float(values.max()), values.dtype.kind == "f")

    @property
    def fits_its_type(self) -> bool:
        return self.low >= 0 and self.high <= _white(self.is_float)


def choose_range(extents: Sequence[Extent], images: int, notes: list[str]) -> PixelRange | None:
    """None if each is scaled by its type, as suits a few deep images among ordinary ones."""
    integers = [each.high for each in extents if not each.is_float]
    has_both_kinds = 0 < len(integers) < len(extents)
    looks_black = integers and max(integers) <= TWELVE_BITS  # on its type's scale
    suits_types = all(each.fits_its_type for each in extents) and not looks_black
    if not extents or (suits_types and (has_both_kinds or 2 * len(extents) < images)):
        return None
    if has_both_kinds and max(each.high for each in extents if each.is_float) <= 1:
        raise InputError(
            f"{len(integers):,} images hold integers up to {max(integers):g}, and others floats up "
            "to 1, so no scale suits all. Save them alike."
        )
    low, high = min(each.low for each in extents), max(each.high for each in extents)
    if low == high:
        return None
    notes.append(f"Values from {low:g} to {high:g} were scaled to 8 bits, alike in all images.")
    return low, high


def to_eight_bits(values: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    """Values beyond `pixel_range` are clipped. Without one, they must fit their type's."""
    extent = Extent.of(values)
    low, high = pixel_range or (0, _white(extent.is_float))
    if not (pixel_range or extent.fits_its_type):
        raise ValueError(f"its values run from {extent.low:g} to {extent.high:g}, not 0 to {high}")
    return np.rint((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def is_deep_colour(image: ImageFile) -> bool:
    return bool(image.tile) and _arguments(image.tile[0].args)[0] in OTHER_BYTE_ORDER


def ask_for_low_bytes(image: ImageFile) -> ImageFile:
    """Of deep colour that has not been loaded yet."""
    for number, tile in enumerate(image.tile):
        layout, *others = _arguments(tile.args)
        image.tile[number] = tile._replace(args=(OTHER_BYTE_ORDER[str(layout)], *others))
    return image


def _arguments(of_decoder: object) -> tuple[object, ...]:
    return of_decoder if isinstance(of_decoder, tuple) and of_decoder else (of_decoder,)


def _white(is_float: bool) -> int:
    return 1 if is_float else 65535
