"""How a device trains."""

from dataclasses import dataclass

import torch

from vit.ops import PLAIN, Ops, can_build_kernels, fused


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype = torch.float32
    ops: Ops = PLAIN

    @staticmethod
    def best(gpu: bool) -> "Backend":
        if not (gpu and torch.cuda.is_available()):
            return Backend(torch.device("cpu"))
        card = torch.device("cuda", 0)
        if not torch.cuda.is_bf16_supported(including_emulation=False):
            return Backend(card)
        return Backend(card, torch.bfloat16, fused() if can_build_kernels() else PLAIN)

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def is_broken(self) -> bool:
        """After some errors CUDA refuses all work, until the process ends."""
        try:
            if self.is_gpu:
                torch.cuda.synchronize()
        except RuntimeError:
            return True
        return False

    def __str__(self) -> str:
        if not self.is_gpu:
            return "CPU, float32"
        precision = "bf16" if self.dtype == torch.bfloat16 else "float32"
        name = torch.cuda.get_device_name(self.device)
        lacks_kernels = self.dtype == torch.bfloat16 and self.ops is PLAIN
        hint = " (Triton's need a C compiler and Python's headers)" if lacks_kernels else ""
        return f"{name}, {precision}, {self.ops.name}{hint}, CUDA graphs"
