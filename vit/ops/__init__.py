"""The few operations that are worth fusing: a PyTorch definition and a Triton kernel for each."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from vit.ops import plain


@dataclass(frozen=True)
class Ops:
    name: str
    add_norm: Callable[..., tuple[Tensor, Tensor]]
    attend: Callable[..., Tensor]
    mlp: Callable[..., Tensor]
    adamw: Callable[..., None]


PLAIN = Ops("PyTorch ops", plain.add_norm, plain.attend, plain.mlp, plain.adamw)


def fuses_attention(head_size: int) -> bool:
    return head_size <= 64


def triton_fault() -> str | None:
    """Why Triton cannot build kernels here. Only trying shows that it has all that it needs."""
    try:
        from vit.ops.sums import sum_columns

        sum_columns(torch.ones(2, 16, device="cuda"), torch.bfloat16)
    except Exception as error:  # its errors share no base: a missing libcuda is an AssertionError
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line[:200].rstrip('.')}"
    return None


def fused() -> Ops:
    from vit.ops import adamw, add_norm, attention, mlp  # these import Triton

    return Ops("Triton kernels", add_norm.add_norm, attention.attend, mlp.mlp, adamw.adamw)
