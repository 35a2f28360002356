"""The few operations that are worth fusing: a PyTorch definition and a Triton kernel for each."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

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


def can_build_kernels() -> bool:
    """Triton compiles a small C launcher on first use."""
    compilers = (os.environ.get("CC", "gcc"), "clang")
    return find_spec("triton") is not None and any(map(shutil.which, compilers))


def fused() -> Ops:
    from vit.ops import adamw, add_norm, attention, mlp  # these import Triton

    return Ops("Triton kernels", add_norm.add_norm, attention.attend, mlp.mlp, adamw.adamw)
