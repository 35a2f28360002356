"""A data set as a device sees it: whole on the card, or streamed from the host a burst ahead."""

import asyncio
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from vit.data import Dataset
from vit.data.splits import Sampling, sample
from vit.pixels import Normalise, as_pixels
from vit.training.stress import Stress

Split = Literal["val", "test"]  # those that are scored

LONGEST_BURST = 16  # steps that a lane queues at once


class DeviceData:
    """All trials on a device share one."""

    def __init__(self, dataset: Dataset, device: torch.device, resident: bool = True) -> None:
        self.dataset, self.device = dataset, device
        self.images = self._upload(dataset.images) if resident else None
        self.labels, self.train, self.val, self.test = map(
            self._upload, (dataset.labels, dataset.train, dataset.val, dataset.test)
        )
        self.normalise = Normalise(dataset.mean, dataset.std).to(device)
        self._samples: dict[tuple[Split, int | None, Sampling], tuple[np.ndarray, Tensor]] = {}

    @cached_property
    def stress(self) -> Stress:
        return Stress(self.dataset.shape, self.device)

    def rows(self, split: Split, most: int | None, sampling: Sampling) -> tuple[np.ndarray, Tensor]:
        """A sample of a split, on the host and on the device."""
        if (key := (split, most, sampling)) not in self._samples:
            rows = sample(getattr(self.dataset, split), self.dataset.labels, most, sampling)
            self._samples[key] = rows, self._upload(rows)
        return self._samples[key]

    def batches(
        self, split: Split, size: int, most: int | None = None, sampling: Sampling = "proportional"
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Pixels of a sample of a split, and their places in that sample."""
        host_rows, rows = self.rows(split, most, sampling)
        for start in range(0, len(rows), size):
            if self.images is None:
                images = self._upload(self.dataset.images[host_rows[start : start + size]])
            else:
                images = self.images.index_select(0, rows[start : start + size])
            yield as_pixels(images), torch.arange(start, start + len(images), device=self.device)

    def _upload(self, array: np.ndarray) -> Tensor:
        with warnings.catch_warnings():  # the arrays are read-only views, and we only read them
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(array).to(self.device)


class Feed:
    """Gives a step its images."""

    def __init__(self, data: DeviceData) -> None:
        self.data = data

    def images(self, rows: Tensor, step: Tensor) -> Tensor:
        assert self.data.images is not None
        return self.data.images.index_select(0, rows)


class StreamingFeed(Feed):
    """Each step reads its slot of a ring on the card, so the same graph serves all steps."""

    def __init__(self, data: DeviceData, batch_size: int) -> None:
        super().__init__(data)
        shape = (LONGEST_BURST, batch_size, *data.dataset.shape)
        self.ring = torch.empty(shape, dtype=torch.uint8, device=data.device)

    def images(self, rows: Tensor, step: Tensor) -> Tensor:
        return self.ring.index_select(0, step % LONGEST_BURST)[0]

    def follow(self, order: Tensor) -> None:
        """Take the epoch's rows (steps, B), on the host."""
        self.order = order.numpy()

    async def stage(self, steps: range, lane: Callable[[], AbstractContextManager[Any]]) -> None:
        """Gather in threads while the burst before trains, then queue the copies behind it."""
        shape = (len(steps), *self.ring.shape[1:])
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=self.ring.is_cuda)

        def gather(step: int, batch: np.ndarray) -> None:
            rows = self.order[step % len(self.order)]
            np.take(self.data.dataset.images, rows, axis=0, out=batch, mode="clip")  # unbuffered

        pairs = zip(steps, staged.numpy(), strict=True)
        await asyncio.gather(*(asyncio.to_thread(gather, *pair) for pair in pairs))
        with lane():
            for step, batch in zip(steps, staged, strict=True):
                self.ring[step % LONGEST_BURST].copy_(batch, non_blocking=True)
