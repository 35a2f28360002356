"""Images to sequences of patches and back, exactly."""

import torch.nn.functional as F
from torch import Tensor


def patchify(images: Tensor, size: int, overlap: int = 0) -> Tensor:
    """(B, C, H, W) -> (B, patches, C * window * window), row by row, in a convolution's order.

    A window is a patch and `overlap` more pixels on each side, which are zero beyond the image.
    """
    if overlap:
        window = size + 2 * overlap
        tiles = F.pad(images, [overlap] * 4).unfold(2, window, size).unfold(3, window, size)
    else:  # the same view, but ONNX has no `unfold`, and would gather each pixel
        tiles = images.unflatten(3, (-1, size)).unflatten(2, (-1, size)).transpose(3, 4)
    return tiles.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def unpatchify(patches: Tensor, size: int, grid: tuple[int, int]) -> Tensor:
    """The inverse of `patchify` without overlap, for `grid` rows and columns of patches."""
    rows, columns = grid
    tiles = patches.reshape(patches.shape[0], rows, columns, -1, size, size)
    return tiles.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
