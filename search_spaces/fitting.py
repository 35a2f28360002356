"""Turns a space as written into one for the data at hand."""

import math
from collections.abc import Sequence

from search_spaces.dimensions import Choice, Dimension, Value
from search_spaces.schema import Request
from search_spaces.space import Space, Values
from vit.errors import InputError
from vit.shapes import Shape

MOST_TOKENS = 4096


def tokens_by_patch_size(shape: Shape) -> dict[int, int]:
    """For each patch size that divides the image."""
    height, width, _ = shape
    sizes = [size for size in range(1, 257) if height % size == width % size == 0]
    return {size: (height // size) * (width // size) for size in sizes}


def patch_sizes_near(shape: Shape, tokens: int) -> list[int]:
    """Patch sizes, those first that give about `tokens`. Single pixels are a last resort."""
    counts = tokens_by_patch_size(shape)
    return sorted(counts, key=lambda size: (size == 1, abs(math.log(counts[size] / tokens))))


def fit_space(
    request: Request,
    shape: Shape,
    defaults: dict[str, Value],
    auto_tokens: Sequence[int],
    implied: dict[str, Values] | None = None,
) -> Space:
    """`defaults` fill what the space leaves out. `patch_size: auto` aims at `auto_tokens`."""
    counts = tokens_by_patch_size(shape)
    sizes = {patch_sizes_near(shape, tokens)[0] for tokens in auto_tokens}
    if len(sizes) == 1:
        sizes |= set(patch_sizes_near(shape, max(auto_tokens))[:2]) - {1}
    coarsest = counts[max(sizes)]
    automatic = {
        "patch_size": sorted(sizes),
        "min_keep": sorted({1, max(coarsest // 2, 1), max(3 * coarsest // 4, 1)}),
    }
    dimensions: dict[str, Dimension] = {
        name: Choice(values=tuple(automatic[name])) if isinstance(entry, str) else entry
        for name, entry in request.items()
    }
    space = Space(dimensions=dimensions, defaults=defaults, shape=shape, implied=implied or {})
    _check_patch_sizes(space, counts)
    for dim in space.values_of("dim"):
        for heads in space.values_of("heads") if "heads" in dimensions else ():
            if dim % heads:
                raise InputError(
                    f"In the space, heads must divide dim, but {heads} and {dim} meet."
                )
    loosest: dict[str, Value] = {"patch_size": 1, "drop_prob": 1, "max_drop": 1, "min_keep": 1}
    for kind in set(space.values_of("drop_type")) - {"none"}:
        if space.params(space.nearest(loosest | {"drop_type": kind})).drop_type == "none":
            raise InputError(
                f"In the space, `{kind}` can never drop a token of these images. Loosen drop_prob, "
                "max_drop or min_keep, or set drop_type to none."
            )
    return space


def _check_patch_sizes(space: Space, counts: dict[int, int]) -> None:
    height, width, _ = space.shape
    fitting = ", ".join(str(size) for size, tokens in counts.items() if tokens <= MOST_TOKENS)
    mend = (
        f"Use patch sizes from {fitting}, or change --image-size."
        if fitting
        else "Change --image-size."
    )
    for size in space.values_of("patch_size"):
        if size not in counts:
            raise InputError(
                f"patch_size {size} does not divide images of {height}x{width}. {mend}"
            )
        if counts[size] > MOST_TOKENS:
            raise InputError(
                f"patch_size {size} cuts images of {height}x{width} into {counts[size]:,} tokens, "
                f"and the limit is {MOST_TOKENS:,}. {mend}"
            )
