"""AdamW over a flat buffer in one pass, from the bf16 gradient to the bf16 copy of the weights."""

import triton
import triton.language as tl
from torch import Tensor

from vit.ops.plain import ADAM_EPS, BETA1, BETA2

BLOCK = 1024


@triton.jit(do_not_specialize=["size"])
def adamw_kernel(
    master, weights, grads, means, squares, rate_ptr, step_ptr, decay, size,
    BETA1: tl.constexpr, BETA2: tl.constexpr, EPS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    rate, step = tl.load(rate_ptr), tl.load(step_ptr).to(tl.float32)
    grad = tl.load(grads + at, inside).to(tl.float32)
    mean = BETA1 * tl.load(means + at, inside) + (1 - BETA1) * grad
    square = BETA2 * tl.load(squares + at, inside) + (1 - BETA2) * grad * grad
    spread = tl.sqrt(square / (1 - tl.exp(step * tl.log(BETA2)))) + EPS
    change = mean / (1 - tl.exp(step * tl.log(BETA1))) / spread
    weight = tl.load(master + at, inside) * (1 - rate * decay) - rate * change
    tl.store(means + at, mean, inside)
    tl.store(squares + at, square, inside)
    tl.store(master + at, weight, inside)
    tl.store(weights + at, weight, inside)


def adamw(
    master: Tensor,
    weights: Tensor,
    grad: Tensor,
    moments: Tensor,
    rate: Tensor,
    step: Tensor,
    decay: float,
) -> None:
    size = len(master)
    adamw_kernel[(triton.cdiv(size, BLOCK),)](
        master, weights, grad, moments[0], moments[1], rate, step, float(decay), size,
        BETA1, BETA2, ADAM_EPS, BLOCK,
    )  # fmt: skip
