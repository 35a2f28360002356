"""How a device trains."""

from dataclasses import dataclass, replace

import torch

from vit.cpu import cpu_has_bf16
from vit.gpu import gpu_fault
from vit.ops.int8 import HAS_INT8
from vit.ops.op_sets import PLAIN, Ops, fused, triton_fault
from vit.tasks import load_spec
from vit.training.job import Job

NARROWEST_IN_INT8 = 256


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype = torch.float32
    ops: Ops = PLAIN
    fault: str | None = None  # why it is not the GPU, or not the fused ops, that was asked for

    @staticmethod
    def best(gpu: bool) -> "Backend":
        if not gpu:
            return Backend(torch.device("cpu"))
        if fault := gpu_fault():
            return Backend(torch.device("cpu"), fault=fault)
        device = torch.device("cuda", 0)
        if not torch.cuda.is_bf16_supported(including_emulation=False):
            return Backend(device)
        if fault := triton_fault():
            return Backend(device, torch.bfloat16, fault=fault)
        return Backend(device, torch.bfloat16, fused())

    def for_job(self, job: Job) -> "Backend":
        """Without the hardware for it, bf16 on a CPU is many times slower than float32."""
        if self.is_gpu or not (job.cpu_bf16 and cpu_has_bf16()):
            return self
        return replace(self, dtype=torch.bfloat16)

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def may_probe_in_int8(self, job: Job) -> bool:
        """A narrow model would spend on rounding what its products save."""
        is_cpu_float32 = not self.is_gpu and self.dtype == torch.float32
        suits = job.params.dim >= NARROWEST_IN_INT8 and not load_spec(job.task).needs_float32
        return HAS_INT8 and is_cpu_float32 and suits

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
        path = f"{name}, {precision}, {self.ops.name}, CUDA graphs"
        if not self.fault:
            return path
        needs = "Triton needs a C compiler, Python's headers and libcuda"
        return f"{path}. The faster kernels could not be built ({self.fault}). {needs}"
