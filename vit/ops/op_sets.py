"""The sets of ops that a model can run on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from vit.ops import plain
from vit.ops.int8 import Int8Linear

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
    linear: plain.Product = plain.linear


PLAIN = Ops("PyTorch ops", plain.add_norm, plain.attend, plain.mlp, plain.adamw)


def int8() -> Ops:
    """For one frozen model."""
    linear = Int8Linear()
    attend, mlp = partial(plain.attend, linear=linear), partial(plain.mlp, linear=linear)
    return replace(PLAIN, name="int8 products", attend=attend, mlp=mlp, linear=linear)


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
