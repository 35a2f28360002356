"""Images to sequences of patches and back, exactly."""

from torch import Tensor


def patchify(images: Tensor, size: int) -> Tensor:
    """(B, C, H, W) -> (B, patches, C * size * size), row by row, in a convolution's pixel order."""
    batch, channels, height, width = images.shape
    tiles = images.reshape(batch, channels, height // size, size, width // size, size)
    return tiles.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)


def unpatchify(patches: Tensor, size: int, grid: tuple[int, int]) -> Tensor:
    """The inverse of `patchify`, for `grid` rows and columns of patches."""
    rows, columns = grid
    tiles = patches.reshape(len(patches), rows, columns, -1, size, size)
    return tiles.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
