"""The one decoder, shared by training and prediction so that both see the same pixels."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from vit.data import deep_pixels, tiff
from vit.data.deep_pixels import Extent
from vit.data.orientation import upright, upright_size
from vit.errors import InputError
from vit.shapes import PixelRange, Shape

Pixels = NDArray[np.uint8]
Picture = Path | bytes | np.ndarray  # a file, a file's content, or (H, W, C) values

# Pillow tells these apart by content. Its other formats stay off: EPS, for one, runs Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")


class UnreadableImage(InputError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.cause}. Replace or remove it."


def decode(picture: Picture, shape: Shape, pixel_range: PixelRange | None = None) -> Pixels:
    """Upright 8-bit pixels of exactly `shape`. The whole image is stretched to fit, not cropped."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8:
            picture = deep_pixels.to_eight_bits(picture, pixel_range)
        return picture if picture.shape == shape else _fit(_on_white(as_image(picture)), shape)
    with _opened(picture) as image:
        if isinstance(image, TiffImageFile):
            tiff.check_whole(image, pages=tiff.seek_picture(image))
        if deep_pixels.is_deep_grey(image) or (pixel_range and deep_pixels.is_deep_colour(image)):
            return _fit(_eight_bit(picture, image, pixel_range), shape)
        side = 2 * max(shape[:2])
        image.draft(None, (side, side))  # a large JPEG decodes at down to 1/8 scale, much faster
        return _fit(_on_white(upright(image)), shape)


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def native_shape(picture: Picture) -> Shape:
    """The shape that would lose nothing. Reads only a file's header."""
    if isinstance(picture, np.ndarray):
        return picture.shape[0], picture.shape[1], 1 if picture.shape[2] == 1 else 3
    with _opened(picture) as image:
        return _shape_of(image)


def measure(picture: Picture) -> tuple[Shape, Extent | None]:
    """Its native shape and, if it is deeper than 8 bits, the extent of its values."""
    if isinstance(picture, np.ndarray):
        return native_shape(picture), None if picture.dtype == np.uint8 else Extent.of(picture)
    with _opened(picture) as image:
        shape = _shape_of(image)
        is_deep = deep_pixels.is_deep_grey(image) or deep_pixels.is_deep_colour(image)
        return shape, Extent.of(_deep_values(picture, image)) if is_deep else None


def _shape_of(image: ImageFile) -> Shape:
    if isinstance(image, TiffImageFile):
        # Only `decode` refuses a stack: a file of unknown ending that fails here is no image.
        tiff.seek_picture(image)
    width, height = upright_size(image)
    return height, width, 1 if Image.getmodebase(image.mode) == "L" else 3


@contextmanager
def _opened(file: Path | bytes) -> Iterator[ImageFile]:
    name = "the image" if isinstance(file, bytes) else str(file)
    try:
        with (
            # Given a path, Pillow maps the file, and before 13.1 that garbles a rotated TIFF.
            io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream,
            # Pillow warns of odd metadata and of large images; it raises on what matters.
            warnings.catch_warnings(action="ignore"),
            _identify(stream) as image,
        ):
            yield image
    except UnreadableImage:
        raise
    except Exception as error:  # damaged files raise anything from OSError to SyntaxError
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UnreadableImage(name, cause) from error


def _identify(stream: IO[bytes]) -> ImageFile:
    try:
        return Image.open(stream, formats=FORMATS)
    except UnidentifiedImageError as error:
        with suppress(UnidentifiedImageError):
            return _jpeg_past_its_exif(stream)
        unknown = "it is not a JPEG, PNG, WebP, AVIF, BMP, TIFF, GIF or PPM image"
        raise ValueError(tiff.why_unopened(stream) or unknown) from error


def _jpeg_past_its_exif(stream: IO[bytes]) -> ImageFile:
    """Pillow looks for the resolution in a JPEG's EXIF, and some odd entries make it give up."""
    stream.seek(0)
    if stream.read(2) != b"\xff\xd8":
        raise UnidentifiedImageError
    stream.seek(0)
    # Under another name, Pillow keeps the segment and does not look into it.
    renamed = re.sub(rb"(?s)(?<=\xff\xe1..)Exif\0\0", b"Skip\0\0", stream.read())
    image = Image.open(io.BytesIO(renamed), formats=["JPEG"])
    assert isinstance(image, JpegImageFile)
    image.info["exif"] = b"".join(data[6:] for _, data in image.applist if data[:6] == b"Skip\0\0")
    return image


def _deep_values(file: Path | bytes, image: ImageFile) -> np.ndarray:
    """Upright. `image` is `file`, opened."""
    if deep_pixels.is_deep_grey(image):
        return np.asarray(upright(image))
    with _opened(file) as again:
        if isinstance(again, TiffImageFile):
            tiff.seek_picture(again)
        low_bytes = np.asarray(upright(deep_pixels.ask_for_low_bytes(again)))
    return np.asarray(upright(image)).astype(np.uint16) << 8 | low_bytes


def _eight_bit(file: Path | bytes, image: ImageFile, pixel_range: PixelRange | None) -> Image.Image:
    """Pillow's `convert` would clip."""
    if image.mode == "I" and image.format == "TIFF" and not pixel_range:
        raise ValueError("it holds signed or 32-bit integers, which do not say what white is")
    pixels = deep_pixels.to_eight_bits(_deep_values(file, image), pixel_range)
    if isinstance(image, TiffImageFile) and tiff.white_is_zero(image):
        pixels = 255 - pixels  # Pillow does this itself only up to 8 bits
    return Image.fromarray(pixels)


def _on_white(image: Image.Image) -> Image.Image:
    """Show transparency as a viewer does: dropping alpha turns a black drawing all black."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _fit(image: Image.Image, shape: Shape) -> Pixels:
    height, width, channels = shape
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(image).reshape(shape)
