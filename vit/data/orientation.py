"""Which way up an image is stored. Metadata that cannot be read says nothing, and harms nothing."""

import struct
from contextlib import suppress

from PIL import ExifTags, Image, TiffTags
from PIL.PngImagePlugin import PngImageFile, PngStream
from PIL.TiffImagePlugin import TiffImageFile

# EXIF's orientations, and what undoes each. From 5 on, width and height change places.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the EXIF back, and raises at any odd entry in it."""
    image.load()
    if isinstance(image, TiffImageFile):  # Pillow turns these as it loads them
        return image
    turn = TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The width and height that `upright` would give, without decoding."""
    width, height = image.size
    if width == height:
        return width, height
    if isinstance(image, TiffImageFile):  # its `size` may be turned already
        tags = image.tag_v2
        width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    elif isinstance(image, PngImageFile):
        _read_late_metadata(image)
    return (height, width) if _orientation(image) in (5, 6, 7, 8) else (width, height)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # malformed EXIF raises anything from TypeError to SyntaxError
        # The base class's method, since a PNG's own would decode it.
        return Image.Image.getexif(image)[ExifTags.Base.Orientation]
    with suppress(Exception):
        return _salvage_orientation(image.info["exif"])
    return 1


def _salvage_orientation(exif: bytes) -> int:
    """Pillow drops good entries of a list that is cut short, or that has a bad one before them."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = {b"II": "<", b"MM": ">"}[exif[:2]]
    (start,) = struct.unpack_from(order + "L", exif, 4)
    (entries,) = struct.unpack_from(order + "H", exif, start)
    for entry in range(entries):
        tag, kind, count, value = struct.unpack_from(order + "HHLH", exif, start + 2 + 12 * entry)
        if (tag, kind, count) == (ExifTags.Base.Orientation, TiffTags.SHORT, 1):
            return int(value)
    return 1


def _read_late_metadata(image: PngImageFile) -> None:
    """A PNG's EXIF may follow its pixels, where Pillow finds it only by decoding them."""
    assert image.fp is not None
    chunks = PngStream(image.fp)
    last = (b"IEND", b"fcTL") if image.is_animated else (b"IEND",)  # fcTL opens the next frame
    with suppress(Exception):  # damage is for decoding to report
        image.fp.seek(image.tile[0][2] - 8)  # to the head of the first chunk of pixels
        kind, start, length = chunks.read()
        while kind not in last:
            if kind in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                chunks.call(kind, start, length)
            image.fp.seek(start + length + 4)  # past the checksum
            kind, start, length = chunks.read()
    image.info.update(chunks.im_info)
