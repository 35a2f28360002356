"""The CPU's faster products, against `F.linear`."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from vit.ops import plain
from vit.ops.int8 import HAS_INT8, Int8Linear

needs_int8 = pytest.mark.skipif(not HAS_INT8, reason="needs AVX2")


@needs_int8
@given(st.integers(16, 70), st.integers(8, 40), st.floats(-3, 3), st.floats(1, 30))
def test_it_is_close_to_float32_though_one_input_is_loud(inputs, outputs, offset, loudness):
    torch.manual_seed(0)
    x, weight = torch.randn(4, 50, inputs) + offset, torch.randn(outputs, inputs)
    x[..., 0] *= loudness
    weight[:, 0] /= loudness
    bias = torch.randn(outputs)
    exact = F.linear(x, weight, bias).flatten(0, 1)
    errors = Int8Linear()(x, weight, bias).flatten(0, 1) - exact
    assert errors.std(0).mean() < 0.025 * exact.std(0).mean()
    assert errors.mean(0).abs().max() < 0.01 * exact.std(0).mean()


@needs_int8
def test_the_largest_values_do_not_overflow():
    x, weight = torch.ones(1, 4, 1536), torch.ones(8, 1536)
    x[..., 0] = 0
    linear = Int8Linear()
    linear(0 * x, weight)
    torch.testing.assert_close(linear(x, weight), torch.full((1, 4, 8), 1535.0))


@needs_int8
def test_a_constant_token_and_a_row_of_zeros_stay_exact():
    weight = torch.tensor([[0.0, 0.0], [1.0, 1.0]])
    out = Int8Linear()(torch.tensor([[[0.0, 0.0], [3.0, 3.0]]]), weight)
    torch.testing.assert_close(out, torch.tensor([[[0.0, 0.0], [0.0, 6.0]]]), atol=1e-4, rtol=0)


@needs_int8
def test_an_image_is_answered_alike_in_any_batch():
    x, weight, linear = torch.randn(3, 5, 32), torch.randn(16, 32), Int8Linear()
    x[1] *= 1_000
    torch.testing.assert_close(linear(x, weight)[:1], linear(x[:1], weight))


def test_the_route_for_avx512_gives_the_same_product_and_gradients(monkeypatch):
    monkeypatch.setattr(plain, "HAS_AVX512", True)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 5, 8), (4, 8), (4,))]
    ours, theirs = plain.linear(*inputs), F.linear(*inputs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), inputs) for each in (ours, theirs))
    )
