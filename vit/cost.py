"""What a configuration costs, worked out without building it."""

import math
from dataclasses import dataclass

from vit.params import Params, Shape


@dataclass(frozen=True)
class Cost:
    tokens: int  # patches of an image
    attention_pairs: int  # of patches, in one head of one block
    weights: int
    flops: int  # forward on one image: matrix products only, two for each multiply-add
    train_flops: int  # forward and backward on one image, averaged over the schedule
    train_bytes: int  # a generous estimate of a trial's memory, with 2-byte activations
    attention_bytes: int  # on top, if attention weights are stored


def cost_of(params: Params, shape: Shape, classes: int) -> Cost:
    """With no classes, of a model that gives back an image."""
    rows, columns = params.grid(shape)
    patches, dim, depth = rows * columns, params.dim, params.depth
    pixels, hidden = params.window**2 * shape[2], params.mlp_ratio * dim
    outputs = classes or params.patch_size**2 * shape[2]
    extra = int(params.pool == "cls" and classes > 0)

    positions = {"learned": patches + extra, "row_col": rows + columns}.get(params.positions, 0)
    vectors = positions + extra + (params.drop_type == "mask") + 2  # the last norm has two
    block = 4 * dim * dim + 2 * dim * hidden + 9 * dim + hidden
    weights = (pixels + 1 + vectors) * dim + depth * block + (dim + 1) * outputs

    def after_embedding(kept: int) -> int:
        tokens = kept + extra
        queries = (depth - 1) * tokens + (1 if extra else tokens)  # the last block serves the head
        each_query = 2 * tokens * dim + dim * dim + 2 * dim * hidden
        head = (1 if classes else kept) * dim * outputs
        return 2 * (depth * tokens * 3 * dim * dim + queries * each_query + head)

    embedding, whole = 2 * patches * pixels * dim, after_embedding(patches)
    removed = round(params.expected_drops(patches)) if params.drop_type == "remove" else 0
    trained = whole + params.drop_until * (after_embedding(patches - removed) - whole)

    activations = (patches + extra) * (depth + 2) * (14 * dim + 4 * hidden)
    return Cost(
        tokens=patches,
        attention_pairs=patches**2,
        weights=weights,
        flops=embedding + whole,
        train_flops=round(2 * embedding + 3 * trained),  # pixels need no gradient
        train_bytes=40 * weights + 2 * params.batch_size * (activations + 16 * math.prod(shape)),
        attention_bytes=8 * params.batch_size * (depth + 1) * params.heads * patches**2,
    )
