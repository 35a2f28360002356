"""The ways in which part of an image goes missing, in pixels: alike for every model. No torch."""

import numpy as np

from vit.shapes import Shape

SQUARES = {"sq10": 0.10, "sq25": 0.25, "sq50": 0.50}  # the share of small squares that is missing
REGIONS = {
    "spot": "one square of a quarter of the side missing",
    "block": "one block of 60% of the side missing",
    "bottom": "the bottom third cut off",
}
STRESS_SETS = (*SQUARES, *REGIONS)


def draw_masks(height: int, width: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Boolean (sets, count, H, W): what is missing."""

    def span(side: int, share: float) -> np.ndarray:
        length = max(round(share * side), 1)
        offsets = np.arange(side) - rng.integers(side - length + 1, size=(count, 1))
        return (offsets >= 0) & (offsets < length)

    def box(share: float) -> np.ndarray:
        return span(height, share)[:, :, None] & span(width, share)[:, None, :]

    def squares(share: float) -> np.ndarray:
        # An eighth of the side, on a grid that shifts at random: it favours no patch size.
        cell = max(round(min(height, width) / 8), 1)
        ys, xs = (
            (np.arange(n) + rng.integers(cell, size=(count, 1))) // cell for n in (height, width)
        )
        missing = rng.random((count, ys.max() + 1, xs.max() + 1)) < share
        return missing[np.arange(count)[:, None, None], ys[:, :, None], xs[:, None, :]]

    bottom = np.broadcast_to(np.arange(height)[:, None] >= 2 * height / 3, (count, height, width))
    return np.stack([*map(squares, SQUARES.values()), box(0.25), box(0.6), bottom])


def draw_fills(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """uint8 (count, H, W, C): noise and flat colours in turn, so that `blank` has no head start."""
    fills = rng.integers(256, size=(count, *shape), dtype=np.uint8)
    fills[::2] = fills[::2, :1, :1]
    return fills
