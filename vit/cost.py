"""What a configuration costs, worked out without building it."""

import math
from dataclasses import dataclass

from vit.layout import Layout
from vit.params import Params
from vit.shapes import Head, Shape


@dataclass(frozen=True)
class Cost:
    tokens: int  # patches of an image
    attention_pairs: int  # of patches, in one head of one block
    weights: int
    flops: int  # forward on one image: matrix products only, two for each multiply-add
    train_flops: int  # forward and backward on one image, averaged over the schedule
    train_bytes: int  # a generous estimate of a trial's memory, with 2-byte activations
    attention_bytes: int  # on top, if attention weights are stored


def cost_of(params: Params, shape: Shape, head: Head) -> Cost:
    layout = Layout.of(params, shape, head)
    patches, dim, depth = layout.patches, params.dim, params.depth
    class_tokens = min(layout.class_vectors, 1)
    after_attention = (layout.proj, layout.up, layout.down)

    norms = 2 * depth + 1  # each has a scale and a shift
    vectors = layout.position_vectors + layout.class_vectors + layout.mask_vectors + 2 * norms
    block = sum(layer.weights for layer in (layout.qkv, *after_attention))
    weights = layout.embed.weights + depth * block + layout.head.weights + vectors * dim

    def top_blocks(count: int, kept: int) -> int:
        """The FLOPs of the top `count` blocks and the head, on `kept` patches."""
        tokens = kept + class_tokens
        last_queries = class_tokens if class_tokens and params.pool == "cls" else tokens
        queries = (count - 1) * tokens + last_queries if count else 0
        each_query = 4 * tokens * dim + sum(layer.flops for layer in after_attention)
        outputs = (kept if head.dense else 1) * layout.head.flops
        return count * tokens * layout.qkv.flops + queries * each_query + outputs

    def training(kept: int) -> int:
        """The backward pass costs twice the forward one, in what trains."""
        return top_blocks(depth, kept) + 2 * top_blocks(depth - params.frozen_blocks, kept)

    embedding, whole = patches * layout.embed.flops, training(patches)
    removed = round(params.expected_drops(patches)) if params.drop_type == "remove" else 0
    trained = whole + params.drop_until * (training(patches - removed) - whole)
    trained += embedding if params.frozen_blocks else 2 * embedding  # pixels need no gradient

    activations = (patches + class_tokens) * (depth + 2) * (14 * dim + 4 * layout.up.outputs)
    return Cost(
        tokens=patches,
        attention_pairs=patches**2,
        weights=weights,
        flops=embedding + top_blocks(depth, patches),
        train_flops=round(trained),
        train_bytes=40 * weights + 2 * params.batch_size * (activations + 16 * math.prod(shape)),
        attention_bytes=8 * params.batch_size * (depth + 1) * params.heads * patches**2,
    )
