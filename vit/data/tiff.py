"""What a TIFF's tags say and Pillow passes over: further pages, further bands, and what 0 means."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2, TiffImageFile

Tags = ImageFileDirectory_v2

REDUCED, MASK = 1, 4  # bits of NewSubfileType
OLD_REDUCED = 2  # a value of SubfileType, which came before it
OLD_JPEG = 6  # a value of Compression: always YCbCr, whatever the tags say
WHITE_IS_ZERO = 0
COLOUR_BANDS = {2: 3, 5: 4, 6: 3, 8: 3, 9: 3, 10: 3}  # RGB, CMYK, YCbCr, and three kinds of Lab
ALPHA = (1, 2, 999)  # values of ExtraSamples: premultiplied, plain, and Corel Draw's for plain

# Without a handler, Pillow prints a line for each file of many bands, and names none of them.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def seek_picture(image: TiffImageFile) -> int:
    """Go to the first page that is no thumbnail, pyramid level or mask, and count such pages."""
    if not image.is_animated:
        return 1
    assert image.fp is not None
    pictures = [number for number, tags in enumerate(_pages(image.fp)) if _is_picture(tags)]
    if pictures:
        image.seek(pictures[0])
    return len(pictures)


def check_whole(image: TiffImageFile, pages: int) -> None:
    """Refuse a file of which Pillow would show only a part."""
    if pages > 1:
        raise ValueError(
            f"it is a TIFF of {pages:,} pages, not one image (save each page as a file of its own)"
        )
    if cause := _extra_bands(image.tag_v2):
        raise ValueError(cause)


def why_unopened(file: IO[bytes]) -> str | None:
    """Why Pillow does not recognise this TIFF, or None if it is no TIFF."""
    file.seek(0)
    if file.read(4) not in PREFIXES:
        return None
    tags = next(_pages(file), None)
    if tags is None:
        return "it is a TIFF that is damaged or cut short"
    return _extra_bands(tags) or (
        f"it is a TIFF that is damaged, or whose pixels Pillow {Image.__version__} cannot read "
        "(save it as 8-bit grey or RGB)"
    )


def white_is_zero(image: TiffImageFile) -> bool:
    return bool(image.tag_v2.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO)


def _pages(file: IO[bytes]) -> Iterator[Tags]:
    """Each page's tags. Pillow's `seek` raises at a page that it could not decode, like a mask."""
    file.seek(0)
    header = file.read(16)
    if 43 not in header[2:4]:  # only a BigTIFF's is that long
        header = header[:8]
    seen = {0}
    with suppress(Exception):  # some writers leave rubbish where the last page should link to 0
        offset = Tags(header).next
        while offset not in seen:
            seen.add(offset)
            tags = Tags(header)
            file.seek(offset)
            tags.load(file)
            if Tag.ImageWidth not in tags or Tag.ImageLength not in tags:
                return
            yield tags
            offset = tags.next


def _is_picture(tags: Tags) -> bool:
    kind = tags.get(Tag.NewSubfileType)
    if isinstance(kind, int) and kind & (REDUCED | MASK):
        return False
    return bool(tags.get(Tag.SubfileType) != OLD_REDUCED)


def _extra_bands(tags: Tags) -> str | None:
    bands = tags.get(Tag.SamplesPerPixel, 1)
    colours = COLOUR_BANDS.get(tags.get(Tag.PhotometricInterpretation, WHITE_IS_ZERO), 1)
    if tags.get(Tag.Compression) == OLD_JPEG:
        colours = 3
    alpha = any(kind in ALPHA for kind in tags.get(Tag.ExtraSamples, ()))
    if bands <= colours + alpha:
        return None
    return (
        f"it is a TIFF of {bands:,} bands, with {bands - colours - alpha:,} marked as neither "
        "colour nor alpha (save the bands that you want as a grey, RGB or RGBA image)"
    )
