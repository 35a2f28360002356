"""How a device trains, and the data set as it lies there."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from vit.classifier import Normalise
from vit.data import Dataset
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

    def __str__(self) -> str:
        if not self.is_gpu:
            return "CPU, float32"
        precision = "bf16" if self.dtype == torch.bfloat16 else "float32"
        name = torch.cuda.get_device_name(self.device)
        return f"{name}, {precision}, {self.ops.name}, CUDA graphs"


class DeviceData:
    """One uint8 copy of a data set, which all trials on a device share."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset = dataset
        with warnings.catch_warnings():  # the arrays are read-only views, and we only read them
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.images, self.labels, self.train, self.val = (
                torch.from_numpy(array).to(device)
                for array in (dataset.images, dataset.labels, dataset.train, dataset.val)
            )
        self.normalise = Normalise(dataset.mean, dataset.std).to(device)

    def pixels(self, rows: Tensor) -> Tensor:
        """float32 (B, C, H, W) in 0-1"""
        return self.images.index_select(0, rows).permute(0, 3, 1, 2) / 255
