"""The two sets of ops that a model can run on."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from vit.ops import plain

AddNorm = Callable[
    [Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor, Tensor], tuple[Tensor, Tensor]
]


@dataclass(frozen=True)
class Ops:
    """`vit.ops.plain` defines each."""

    name: str
    add_norm: AddNorm
    attend: Callable[[Tensor, Tensor, Tensor, int, int, Tensor | None], Tensor]
    mlp: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
    adamw: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, float], None]
    largest_fused_head: int = 0  # attention with larger heads stores its weights


PLAIN = Ops("PyTorch ops", plain.add_norm, plain.attend, plain.mlp, plain.adamw)


def fused() -> Ops:
    from vit.ops import adamw, add_norm, attention, mlp  # these import Triton

    kernels = add_norm.add_norm, attention.attend, mlp.mlp, adamw.adamw
    return Ops("Triton kernels", *kernels, attention.LARGEST_HEAD)


def triton_fault() -> str | None:
    """Why Triton cannot build kernels here. Only trying shows that it has all that it needs."""
    try:
        from vit.ops.sums import sum_columns

        sum_columns(torch.ones(2, 16, device="cuda"), torch.bfloat16)
    except Exception as error:  # its errors share no base: a missing libcuda is an AssertionError
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line[:200].rstrip('.')}"
    return None
