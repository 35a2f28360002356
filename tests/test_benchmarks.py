"""A ratio means something only if both sides do the same work."""

import pytest
import torch

from benchmarks import timm_peer
from benchmarks.throughput import describe, other_cases, table_cases
from vit.model import ViT

CASES = [*table_cases(), *other_cases()]


@pytest.mark.parametrize(("side", "params"), CASES, ids=[describe(*each) for each in CASES])
def test_the_peer_trains_as_many_weights_on_as_many_tokens(side, params):
    shape, images = (side, side, 3), torch.zeros(1, 3, side, side)
    ours, theirs = ViT(params, shape, 10), timm_peer.build(params, shape, 10)
    weights = [sum(each.numel() for each in model.parameters()) for model in (ours, theirs)]
    assert weights[0] == weights[1]
    _, kept = ours.encode(images)
    patches = ours.grid[0] * ours.grid[1] if kept is None else kept.shape[1]
    assert theirs.forward_features(images).shape[1] == 1 + patches
