"""The few operations that are worth fusing: a PyTorch definition and a Triton kernel for each."""

from collections.abc import Callable
from dataclasses import dataclass
from subprocess import CalledProcessError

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


def can_build_kernels() -> bool:
    """Triton needs a C compiler and Python's headers. Only trying shows that it has them."""
    try:
        from vit.ops.sums import sum_columns

        sum_columns(torch.ones(2, 16, device="cuda"), torch.bfloat16)
    except (ImportError, RuntimeError, OSError, CalledProcessError):
        return False
    return True


def fused() -> Ops:
    from vit.ops import adamw, add_norm, attention, mlp  # these import Triton

    return Ops("Triton kernels", add_norm.add_norm, attention.attend, mlp.mlp, adamw.adamw)
