"""Each op's definition. It serves CPUs, prediction, and the tests as the kernels' oracle."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.cpu import cpu_has_bf16

NORM_EPS = 1e-6
BETA1, BETA2, ADAM_EPS = 0.9, 0.99, 1e-8
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"

type Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # as `F.linear`


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` on (B, T, D), by the CPU's fastest route.

    PyTorch gives float32 products to MKL, which leaves AMD's AVX-512 unused, and convolutions to
    oneDNN, which uses it. Without AVX-512, a convolution's gradient has a third of MKL's speed.
    """
    if _is_bf16_inference(x):
        return _onednn_linear(x, weight, bias, "none")
    if not (x.is_cpu and x.dtype == torch.float32 and HAS_AVX512) or torch.compiler.is_exporting():
        return F.linear(x, weight, bias)
    planes = x.unsqueeze(2).permute(0, 3, 1, 2)  # (B, D, T, 1), with channels last
    return F.conv2d(planes, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(2)


def add_norm(
    x: Tensor,
    branch: Tensor | None,
    bias: Tensor | None,
    drop_mask: Tensor | None,
    scale: Tensor,
    shift: Tensor,
) -> tuple[Tensor, Tensor]:
    """x + drop_mask * (branch + bias), and its LayerNorm. `drop_mask` is (B, T, D) or (B, 1, 1)."""
    if branch is not None and bias is not None:
        x = x + (branch + bias) if drop_mask is None else x.addcmul(drop_mask, branch + bias)
    return x, F.layer_norm(x, scale.shape, scale, shift, NORM_EPS)


def attend(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    heads: int,
    queries: int,
    drop_mask: Tensor | None,
    linear: Product = linear,
) -> Tensor:
    """Self-attention of the first `queries` tokens: (B, T, D) -> (B, queries, D).

    `drop_mask` (B, heads, queries, T) multiplies the attention weights.
    """
    q, k, v = linear(x, weight, bias).unflatten(2, (3, heads, -1)).unbind(2)
    q = q if queries == x.shape[1] else q[:, :queries]  # a slice's gradient costs a copy
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # (B, heads, T, size)
    # On a GPU, SDPA's backward pass is not repeatable. In bf16 on a CPU, it has half the speed.
    if drop_mask is None and x.is_cpu and x.dtype == torch.float32:
        mixed = F.scaled_dot_product_attention(q, k, v)
    else:
        attention = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1)
        mixed = (attention if drop_mask is None else attention * drop_mask) @ v
    return mixed.transpose(1, 2).flatten(2)


def mlp(x: Tensor, up: Tensor, bias: Tensor, down: Tensor, linear: Product = linear) -> Tensor:
    """(B, T, D) -> (B, T, D), with `up` and `down` both (hidden, D)."""
    if _is_bf16_inference(x):
        return _onednn_linear(x, up, bias, "gelu") @ down
    return linear(F.gelu(linear(x, up, bias)), down.T, None)


def adamw(
    master: Tensor,
    weights: Tensor,
    grad: Tensor,
    moments: Tensor,
    rate: Tensor,
    step: Tensor,
    decay: float,
) -> None:
    """Update float32 `master` (N,) and its copy `weights`. `moments` is (2, N); `step` from 1."""
    mean, square, grad = moments[0], moments[1], grad.float()
    mean.lerp_(grad, 1 - BETA1)
    square.lerp_(grad.square(), 1 - BETA2)
    spread = (square / (1 - torch.pow(BETA2, step))).sqrt_().add_(ADAM_EPS)
    master.mul_(1 - rate * decay).addcdiv_(mean * (-rate / (1 - torch.pow(BETA1, step))), spread)
    weights.copy_(master)


def _is_bf16_inference(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.bfloat16 and not torch.is_grad_enabled() and cpu_has_bf16()


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None, then: str) -> Tensor:
    """As `torch.compile` would have it: the bias and any GELU cost no pass of their own."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "none")
