import pytest
import torch

from benchmarks import gpu_check, timm_peer
from benchmarks.throughput import describe, other_cases, table_cases
from vit.model import ViT
from vit.shapes import Head

CASES = [*table_cases(), *other_cases()]


@pytest.mark.parametrize(("side", "params"), CASES, ids=[describe(*each) for each in CASES])
def test_the_peer_trains_as_many_weights_on_as_many_tokens(side, params):
    """A ratio means something only if both sides do the same work."""
    shape, images = (side, side, 3), torch.zeros(1, 3, side, side)
    ours, theirs = ViT(params, shape, Head(10)), timm_peer.build(params, shape, 10)
    weights = [sum(each.numel() for each in model.parameters()) for model in (ours, theirs)]
    assert weights[0] == weights[1]
    _, kept = ours.encode(images)
    patches = ours.grid[0] * ours.grid[1] if kept is None else kept.shape[1]
    assert theirs.forward_features(images).shape[1] == 1 + patches


def test_a_failing_part_of_the_gpu_check_does_not_stop_the_others(tmp_path):
    scripts = {
        "fails": "raise SystemExit('a planted error')",
        "hangs": "print('begun'); __import__('time').sleep(60)",
        "falls back": "print('CPU')",
        "works": "print('1 GPU')",
    }
    parts = [gpu_check.Part(name, ["-c", code], 2, "GPU") for name, code in scripts.items()]
    assert not gpu_check.check(parts, results := tmp_path / "results.md")
    for words in ("fails | FAILED", "hangs | OUT OF TIME", "ran on no GPU", "works | passed"):
        assert words in results.read_text()
    assert "a planted error" in results.read_text() and "begun" in results.read_text()


def test_the_gpu_check_ends_within_five_minutes(tmp_path):
    assert (
        sum(part.seconds + gpu_check.SECONDS_TO_STOP for part in gpu_check.parts(tmp_path, False))
        < 300
    )
