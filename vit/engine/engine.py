"""One device, its copy of the data, and the trials that share it.

Every method runs on one thread's event loop: while a trial waits for the device, others are fed.
"""

import asyncio
import gc
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import torch

from vit.cost import cost_of
from vit.data import Dataset
from vit.device_data import DeviceData
from vit.engine.lanes import CudaLane, Lane
from vit.engine.probe_run import ProbeRun
from vit.engine.protocol import EVALUATION_FILE, Assignment, DeviceInfo, OutOfMemory, Progress
from vit.engine.run import Run
from vit.memory import keep_freed_memory
from vit.model_config import MODEL_FILE
from vit.tasks import load_spec
from vit.tasks.metric import Scores
from vit.training.backend import Backend
from vit.training.evaluation import evaluate, make_whole
from vit.training.job import Job
from vit.training.trainer import Trainer

RESIDENT_SHARE = 0.5  # of a GPU's free memory; a larger data set is streamed
USABLE_MEMORY = 0.85  # of what is free once the data is on the GPU


class Engine:
    def __init__(self, dataset: Dataset, backend: Backend) -> None:
        self.backend = backend
        room = torch.cuda.mem_get_info()[0] * RESIDENT_SHARE if backend.is_gpu else math.inf
        with _memory_errors():
            self.data = DeviceData(dataset, backend.device, resident=dataset.images.nbytes < room)
        self.memory = math.inf
        if backend.is_gpu:
            torch.cuda.synchronize()  # lanes don't wait for the stream that copied the data
            self.memory = USABLE_MEMORY * torch.cuda.mem_get_info()[0]
        else:
            keep_freed_memory()
        self._free_lanes: list[Lane] = []
        self._finished = 0
        self._runs: dict[Path, Run | ProbeRun] = {}
        self._claims: dict[Path, float] = {}  # shares of the memory, in order of arrival

    async def describe(self) -> DeviceInfo:
        streamed = ", data streamed" if self.data.images is None else ""
        gpu_fault = None if self.backend.is_gpu else self.backend.fault
        return DeviceInfo(f"{self.backend}{streamed}", gpu_fault)

    async def memory_share(self, job: Job) -> float:
        """Of the device's memory, that `job` is expected to take."""
        params, config = job.params, job.config_for(self.data.dataset)
        cost = cost_of(params, config.shape, config.head)
        is_fused = params.dim // params.heads <= self.backend.ops.largest_fused_head
        size = cost.train_bytes + cost.attention_bytes * bool(params.attn_dropout or not is_fused)
        return min(size * self.backend.dtype.itemsize / 2 / self.memory, 1.0)

    async def admit(self, assignment: Assignment, alone: bool, seconds: float) -> bool:
        """Wait up to `seconds` for room. Trials enter by arrival, so no large one starves."""
        share = 1.0 if alone else max(await self.memory_share(assignment.job), 1e-6)
        self._claims[assignment.folder] = share
        give_up = time.monotonic() + seconds
        while not self._fits(assignment.folder):
            if time.monotonic() > give_up:
                return False
            await asyncio.sleep(0.02)
        if alone:
            gc.collect()  # a traceback may hold the tensors of the attempt that overflowed
            torch.cuda.empty_cache()
        return True

    async def advance(
        self, assignment: Assignment, seen: int, epoch: int, seconds: float
    ) -> Progress:
        """Train an admitted trial towards `epoch`; answer with the epochs after number `seen`.

        A trial that was here or elsewhere before goes on from its checkpoint.
        """
        with _memory_errors():
            if assignment.folder not in self._runs:
                self._runs[assignment.folder] = self._start(assignment)
            run = self._runs[assignment.folder]
            await run.advance(epoch, seconds)
        return Progress(run.history[seen:epoch], run.share)

    async def release(self, assignment: Assignment, checkpoint: bool = False) -> None:
        try:
            if checkpoint and assignment.folder in self._runs:
                await self._runs[assignment.folder].checkpoint()
        finally:
            await self.forget(assignment.folder)

    async def forget(self, folder: Path) -> None:
        if folder in self._runs:
            await self._recycle(self._runs.pop(folder).lane)
        self._claims.pop(folder, None)

    async def throughput(self, job: Job, seconds: float) -> float:
        """Images a second of `job` over its whole schedule, timed for about `seconds`."""
        dropping = job.params.drop_until if job.params.drop_type != "none" else 0
        phases = {until: share for until, share in ((1, dropping), (0, 1 - dropping)) if share}
        seconds_an_image = 0.0
        for until, share in phases.items():
            seconds_an_image += share / await self._speed(job, until, seconds / len(phases))
        return 1 / seconds_an_image

    async def _speed(self, job: Job, drop_until: float, seconds: float) -> float:
        # The best stretch counts, since the last stage's tidying up may slow the others. But a
        # backbone takes only a step or two in each, so its best one is luck.
        is_slow = job.probe is not None
        with _memory_errors():
            still = job.params.replace(lr=1e-30, drop_until=drop_until)  # so it cannot diverge
            job = job.replace(params=still, epochs=1000, refit=True, backbone=None, probe=None)
            with self._new_lane(job) as lane:
                run = Run(Trainer(job, self.data, self.backend.for_job(job)), lane, None)
            marks = []
            try:
                for length in (0.1, *[seconds / 4] * 4):  # the first compiles and warms up
                    await run.advance(1000, length)
                    await run.lane.read({}).arrived()
                    marks.append((run.step * run.trainer.batch_size, time.perf_counter()))
            finally:
                await self._recycle(run.lane)
        stretches = pairwise(marks)
        speeds = [(last - first) / (end - start) for (first, start), (last, end) in stretches]
        return statistics.median(speeds) if is_slow else max(speeds)

    async def evaluate(self, assignment: Assignment, threads: int = 1) -> Scores:
        """Score the trial's saved model on the test split. From then on its file is finished."""
        job, folder = assignment.job, assignment.folder
        torch.set_num_threads(threads)
        if job.backbone and assignment.home:
            make_whole(folder / MODEL_FILE, assignment.home / job.backbone.file)
        # In float32, as it will predict, unless that would take a CPU three times as long.
        is_exact = self.backend.is_gpu or load_spec(job.task).needs_float32
        dtype = torch.float32 if is_exact else self.backend.for_job(job).dtype
        with _memory_errors():
            return evaluate(job, folder / MODEL_FILE, self.data, folder / EVALUATION_FILE, dtype)

    def _start(self, assignment: Assignment) -> Run | ProbeRun:
        job = assignment.job
        with self._new_lane(job) as lane:
            if job.probe_depths:
                return ProbeRun(assignment, self.data, self.backend.for_job(job), lane)
            trainer = Trainer(job, self.data, self.backend.for_job(job), assignment.home)
            return Run(trainer, lane, assignment.folder)

    @contextmanager
    def _new_lane(self, job: Job) -> Iterator[Lane]:
        """It is active inside, and stays free if what is made there fails."""
        if not self._free_lanes:
            self._free_lanes.append(CudaLane() if self.backend.is_gpu else Lane())
        torch.set_num_threads(job.threads)
        with self._free_lanes[-1].active():
            yield self._free_lanes[-1]
        self._free_lanes.pop()

    def _fits(self, folder: Path) -> bool:
        total = 0.0
        for name, share in self._claims.items():
            total += share
            if name == folder:
                break
        return total <= 1

    async def _recycle(self, lane: Lane) -> None:
        await lane.read({}).arrived()
        lane.clear()
        self._free_lanes.append(lane)
        self._finished += 1
        if self.backend.is_gpu and (
            self._finished % 8 == 0 or torch.cuda.memory_reserved() > self.memory / 2
        ):
            torch.cuda.empty_cache()  # the only way back for a graph's memory; it stalls all lanes


@contextmanager
def _memory_errors() -> Iterator[None]:
    """Say it in a way that a process without torch can read."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise OutOfMemory(". ".join(str(error).split(". ")[:2])) from None
