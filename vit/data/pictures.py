"""Images as a Python program holds them, in the forms that the decoder takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from vit.data.decode import Picture
from vit.data.deep_pixels import is_deep_grey
from vit.data.orientation import upright
from vit.errors import InputError

type AnyImage = str | os.PathLike[str] | bytes | Image.Image | ArrayLike
type Images = AnyImage | Iterable[AnyImage]
CHANNELS = (1, 3, 4)
ROUNDING = 0.001  # by which resizing may push floats beyond 0 and 1


def as_array(values: Any) -> np.ndarray:
    """numpy refuses a tensor that is on a GPU, has a gradient or is in bf16."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    return (values.float() if "bfloat16" in str(values.dtype) else values).numpy(force=True)


def as_picture(image: AnyImage) -> Picture:
    """An array or a tensor may be (H, W), (H, W, C) or (C, H, W). Its values stay as they are."""
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser()
    if isinstance(image, bytes):
        return image
    if isinstance(image, Image.Image):
        return _values_of(upright(image))
    values = as_array(image)
    if values.dtype.kind in "buif" and values.size:
        if values.ndim == 2:
            return values[..., None]
        if values.ndim == 3 and values.shape[2] in CHANNELS:
            return values
        if values.ndim == 3 and len(values) in CHANNELS:
            return values.transpose(1, 2, 0)
    found = f"an array of {values.dtype} {values.shape}" if values.ndim else repr(image)[:60]
    raise InputError(
        f"Expected an image, got {found}. Give a path, a PIL image, a file's bytes, or an array "
        "(H, W) or (H, W, C) with 1, 3 or 4 channels."
    )


def each_image(images: Images, channels: int) -> Iterable[AnyImage]:
    """One image counts as a list of one. `channels` are those that the images should have."""
    if isinstance(images, str | os.PathLike | bytes | Image.Image):
        return [images]
    shape = tuple(getattr(images, "shape", ()))
    if len(shape) == 2 or (len(shape) == 3 and (shape[2] in CHANNELS or shape[0] == channels)):
        return [as_array(images)]
    if len(shape) == 3 and shape[0] in CHANNELS[1:]:
        raise InputError(
            f"An array {shape} could be one image or {shape[0]} grey ones. Give a list of images."
        )
    return images if isinstance(images, Iterable) else [images]


def _values_of(image: Image.Image) -> np.ndarray:
    if not is_deep_grey(image):
        plain = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        image = image.convert("RGBA" if image.has_transparency_data else plain)
    return np.atleast_3d(np.asarray(image))
