"""What goes into a model, and what comes out. No torch."""

from typing import NamedTuple

Shape = tuple[int, int, int]  # of an image: height, width, channels
PixelRange = tuple[float, float]  # the values of a deep image that become black and white


class Head(NamedTuple):
    outputs: int  # for an image or, if dense, for each of its pixels
    dense: bool = False


class Normalisation(NamedTuple):
    """Of pixels from 0 to 1: a value for each channel, or one for all."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
