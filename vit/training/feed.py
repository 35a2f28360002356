"""Gives a step its images: from the device, or streamed from the host a burst ahead."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vit.device_data import DeviceData

LONGEST_BURST = 16  # steps that a lane queues at once


class Feed:
    def __init__(self, data: DeviceData) -> None:
        self.data = data

    def images(self, rows: Tensor, step: Tensor) -> Tensor:
        assert self.data.images is not None
        return self.data.images.index_select(0, rows)


class StreamingFeed(Feed):
    """Each step reads its slot of a ring on the GPU, so the same graph serves all steps."""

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
