"""Where a trial's steps run: eagerly on a CPU, or as a CUDA graph replayed on its own stream."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from vit.training.feed import LONGEST_BURST
from vit.training.trainer import Trainer


class Lane:
    """The CPU's lane: work is done by the time it has been asked for."""

    burst = 1  # steps between two looks at the time and the loss

    def active(self) -> AbstractContextManager[Any]:
        """Device work inside this context goes to this lane. Never await inside it."""
        return nullcontext()

    def run(self, trainer: Trainer, steps: int) -> None:
        for _ in range(steps):
            trainer.step()

    def read(self, tensors: Mapping[str, Tensor]) -> "HostCopy":
        """Start copying `tensors` to the host, as they will be after the work queued so far."""
        return HostCopy({name: tensor.clone() for name, tensor in tensors.items()})

    def clear(self) -> None:
        """Forget the captured step."""


class CudaLane(Lane):
    """Keeps its stream from trial to trial, since PyTorch caches memory by stream."""

    burst = LONGEST_BURST

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None

    def active(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self.stream)

    def run(self, trainer: Trainer, steps: int) -> None:
        with self.active():
            self.graph = self.graph or self._capture(trainer)
            for _ in range(steps):
                self.graph.replay()

    def read(self, tensors: Mapping[str, Tensor]) -> "HostCopy":
        with self.active():
            copies = {name: each.to("cpu", non_blocking=True) for name, each in tensors.items()}
            return HostCopy(copies, self.stream.record_event())

    def clear(self) -> None:
        self.stream.synchronize()
        self.graph = None

    @staticmethod
    def _capture(trainer: Trainer) -> torch.cuda.CUDAGraph:
        before = {name: tensor.clone() for name, tensor in trainer.state().items()}
        trainer.step()  # compiles kernels and sets up cuBLAS, which a capture cannot do
        trainer.restore(before)
        if torch.cuda.mem_get_info()[0] < torch.cuda.memory_reserved():
            torch.cuda.empty_cache()  # a graph cannot use, or free, what that step left cached
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(trainer.generator)
        # Not `torch.cuda.graph`, which would wait for every other lane.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            trainer.step()
        finally:
            graph.capture_end()
        return graph


class HostCopy:
    """Tensors on their way to the host."""

    def __init__(self, tensors: dict[str, Tensor], event: torch.cuda.Event | None = None) -> None:
        self._tensors, self._event = tensors, event

    async def arrived(self) -> dict[str, Tensor]:
        """Other lanes are fed while this waits."""
        await asyncio.sleep(0)
        while self._event and not self._event.query():
            await asyncio.sleep(0.0005)
        return self._tensors
