"""Our engine with nothing around it."""

import asyncio
import time

import numpy as np

from benchmarks import dinov2
from vit.data import Dataset
from vit.device_data import DeviceData
from vit.engine.lanes import CudaLane, Lane
from vit.engine.run import Run
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer


def noise_images(side: int, count: int) -> Dataset:
    rng, rows = np.random.default_rng(0), np.arange(count)
    return Dataset(
        name="noise",
        images=rng.integers(0, 256, (count, side, side, 3), np.uint8),
        labels=rng.integers(0, 10, count),
        classes=tuple("0123456789"),
        strata=0 * rows,
        groups=rows,
        train=rows[2:],
        val=rows[:1],
        test=rows[1:2],
        mean=(0.5,) * 3,
        std=(0.3,) * 3,
        fingerprint="",
        hashes=np.zeros((count, 2), np.uint64),
        mirror_safe=True,
    )


def steady_speed(job: Job, data: DeviceData, backend: Backend, lanes: int, seconds: float) -> float:
    """Images a second of `lanes` copies of `job` together, once all are warm."""
    runs, home = [], None
    if job.params.backbone == dinov2.NAME:
        job, home = dinov2.starting(job, data.dataset.shape[0])
    for _ in range(lanes):
        lane = CudaLane() if backend.is_gpu else Lane()
        with lane.active():
            runs.append(Run(Trainer(job, data, backend.for_job(job), home), lane, None))

    async def stretch(length: float) -> tuple[int, float]:
        await asyncio.gather(*(run.advance(job.epochs, length) for run in runs))
        await asyncio.gather(*(run.lane.read({}).arrived() for run in runs))
        return sum(run.step * run.trainer.batch_size for run in runs), time.perf_counter()

    (first, start), (last, end) = asyncio.run(stretch(0)), asyncio.run(stretch(seconds))
    return (last - first) / (end - start)
