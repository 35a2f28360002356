"""Matrix products in 8-bit integers, for a frozen model on a CPU."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

HAS_AVX2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
HAS_INT8 = HAS_AVX2 and torch.backends.mkldnn.is_available()
LARGEST_INPUT = 255
LARGEST_WEIGHT = 63  # AVX2 adds two products in 16 bits, which larger weights would overflow


class Int8Linear:
    """`F.linear`, for one model's weights and biases, which must not change.

    Each is rounded at its first use, to suit the inputs of that call.
    """

    def __init__(self) -> None:
        self._weights: dict[int, _RoundedWeight] = {}  # by the address of the original

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        tokens = x.flatten(0, -2)
        if weight.data_ptr() not in self._weights:
            self._weights[weight.data_ptr()] = _RoundedWeight.of(weight, bias, tokens)
        rounded = self._weights[weight.data_ptr()]
        levels, step, low = _rounded_tokens(tokens * rounded.input_scale)
        out = rounded.times(levels).mul_(step).addcmul_(low, rounded.row_sums).add_(rounded.bias)
        return out.unflatten(0, x.shape[:-1])


def _rounded_tokens(tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 `levels` (N, D), `step` and `low` (N, 1), with tokens near levels * step + low.

    Each token has a range of its own, so no image's answer depends on the rest of its batch.
    `tokens` is overwritten.
    """
    low, high = tokens.amin(1, keepdim=True), tokens.amax(1, keepdim=True)
    step = (high - low).clamp(min=1e-6) / LARGEST_INPUT
    # By way of int8, to which PyTorch casts five times as fast.
    signed = tokens.sub_(low + 128 * step).div_(step).round_().to(torch.int8)
    return signed.view(torch.uint8) ^ 128, step, low


def _smoothing(weight: Tensor, tokens: Tensor) -> Tensor:
    """A factor for each input, which shares its size evenly with its weights, as in SmoothQuant."""
    sizes = tokens.std(0, correction=0), weight.square().mean(0).sqrt()
    # An input that is quiet in these tokens may be loud in others.
    spread, reach = (each.clamp(min=each.median() / 4 + 1e-12) for each in sizes)
    return (reach / spread).sqrt()


class _RoundedWeight(NamedTuple):
    original: Tensor  # kept, so that no other tensor gets its address
    packed: Tensor  # int8, in oneDNN's layout
    input_scale: Tensor  # (inputs,)
    steps: Tensor  # (outputs,), as are the rest
    row_sums: Tensor
    bias: Tensor

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, tokens: Tensor) -> Self:
        input_scale = _smoothing(weight, tokens)
        scaled = weight / input_scale
        steps = scaled.abs().amax(1).clamp(min=1e-12) / LARGEST_WEIGHT
        levels = (scaled / steps[:, None]).round()
        packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)
        rounded = levels * steps[:, None]
        lost = (weight - rounded * input_scale) @ tokens.mean(0)  # on average, so a bias mends it
        bias = lost if bias is None else bias + lost
        return cls(weight, packed, input_scale, steps, rounded.sum(1), bias)

    def times(self, levels: Tensor) -> Tensor:
        """uint8 (N, inputs) -> float32 (N, outputs)."""
        return torch.ops.onednn.qlinear_pointwise(
            levels,
            x_scale=1.0,
            x_zero_point=0,
            qw=self.packed,
            w_scale=self.steps,
            w_zero_point=torch.zeros_like(self.steps, dtype=torch.int64),
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
