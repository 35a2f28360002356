"""A data set as a device sees it: whole on the device, or left on the host to be streamed."""

import warnings
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vit.data import Dataset
from vit.data.splits import Sampling, sample
from vit.stress import Stress

Split = Literal["val", "test"]  # those that are scored


class Rows(NamedTuple):
    on_host: np.ndarray
    on_device: Tensor


class DeviceData:
    """All trials on a device share one."""

    def __init__(self, dataset: Dataset, device: torch.device, resident: bool = True) -> None:
        self.dataset, self.device = dataset, device
        self.images = self.upload(dataset.images) if resident else None
        self.labels = self.upload(dataset.labels)
        self._samples: dict[tuple[Split, int | None, Sampling], Rows] = {}

    @cached_property
    def stress(self) -> Stress:
        return Stress(self.dataset.shape, self.device)

    def rows(
        self, split: Split, size: int | None = None, sampling: Sampling = "proportional"
    ) -> Rows:
        """Of a split, or of a sample of it. Each is uploaded once."""
        if (key := (split, size, sampling)) not in self._samples:
            whole = self.dataset.val if split == "val" else self.dataset.test
            rows = sample(whole, self.dataset.strata, size, sampling)
            self._samples[key] = Rows(rows, self.upload(rows))
        return self._samples[key]

    def gather(self, rows: Rows, part: slice) -> Tensor:
        """uint8 (B, H, W, C), on the device."""
        if self.images is None:
            return self.upload(self.dataset.images[rows.on_host[part]])
        return self.images.index_select(0, rows.on_device[part])

    def upload(self, array: np.ndarray) -> Tensor:
        with warnings.catch_warnings():  # the arrays are read-only views, and we only read them
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(array).to(self.device)
