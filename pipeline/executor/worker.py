"""Where an engine lives: in the trial's own process on a CPU, or in one shared actor for a GPU."""

import asyncio
import gc
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray.exceptions import ActorUnschedulableError, OutOfMemoryError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.executor.storage import what_this_node_lacks
from pipeline.system.imports import uncollected
from vit.data import Dataset

if TYPE_CHECKING:
    from vit.engine.engine import Engine

# A call of an engine's method. It goes to another process, so it may close over plain data only.
type Work[T] = Callable[["Engine"], Coroutine[Any, Any, T]]

IDLE_SECONDS = 60.0  # after which a silent trial is put away, and a worker without trials leaves
NO_MEMORY = "the machine ran out of memory. Free some, or lower --lanes, --image-size or batch_size"


@dataclass(frozen=True)
class EngineConfig:
    """What a process needs to make its engine, or to reach it."""

    data: "ray.ObjectRef[Dataset]"
    run: str  # names this command's workers
    sentinel: Path | None  # a file in --out, if there may be nodes that cannot see it
    images: Path | None  # the file to map, if `data` travels without its images

    def with_images(self, data: Dataset) -> Dataset:
        if not self.images:
            return data
        return replace(data, images=np.asarray(np.load(self.images, mmap_mode="r")))


class WorkerDied(RuntimeError):
    pass


class EngineLink:
    """Reaches the engine of the device that Ray gave this process."""

    def __init__(self, config: EngineConfig) -> None:
        self._config, self._gpus = config, ray.get_runtime_context().get_accelerator_ids()["GPU"]
        self._worker: Any = None
        self._lack = what_this_node_lacks(config.sentinel, config.images)  # it may have joined late
        if not self._gpus and not self._lack:
            self._engine = _new_engine(config.with_images(ray.get(config.data)), gpu=False)
            self._runner = asyncio.Runner()

    def call[T](self, work: Work[T], trial: Path = Path(), needs_gpu: bool = True) -> T:
        """Calls for one `trial` take turns. Without `needs_gpu`, even a broken GPU answers."""
        if self._lack:
            raise OSError(self._lack)  # which stops the search, and blames no trial
        if not self._gpus:
            return self._runner.run(work(self._engine))
        try:
            self._worker = self._worker or self._find_worker()
            return ray.get(self._worker.call.remote(work, trial, needs_gpu))
        except RayTaskError as error:
            if isinstance(error.cause, WorkerDied):  # it said why, and now it must go
                ray.kill(self._worker)
                self._worker = None
                time.sleep(1)  # until its name is free
            raise error.cause from None
        except OutOfMemoryError:  # Ray's memory monitor killed the worker
            self._worker = None
            raise WorkerDied(NO_MEMORY) from None
        except (RayActorError, ActorUnschedulableError) as error:
            self._worker = None
            raise WorkerDied(str(error).partition("\n")[0]) from None

    def _find_worker(self) -> Any:
        """Detached and outside this trial's placement group, or it would die with the trial."""
        node, gpu = ray.get_runtime_context().get_node_id(), self._gpus[0]
        return _RemoteWorker.options(
            name=f"{self._config.run}/{node}/{gpu}",
            get_if_exists=True,
            lifetime="detached",
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        ).remote(self._config, gpu)


class GpuWorker:
    """Holds the data on one GPU and runs its trials, which reserve the GPU from Ray for it."""

    def __init__(self, config: EngineConfig, gpu: str) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # or streams share 8 queues
        self.config, self.gpu = config, gpu
        self.engine: asyncio.Future[Engine] | None = None
        self.gpu_fault: str | None = None
        self.last_calls: dict[Path, float] = {}  # the time of each trial's
        self.turns: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def call[T](self, work: Work[T], trial: Path, needs_gpu: bool) -> T:
        self.engine = self.engine or asyncio.ensure_future(self._open())
        try:
            engine = await self.engine
        except Exception:
            self.engine = None  # the GPU may have been full for a moment
            raise
        if needs_gpu and self.gpu_fault:  # one among several, or one that joined late
            raise OSError(
                f"GPU {self.gpu} of {socket.gethostname()} cannot be used: {self.gpu_fault}. "
                "Or hide it with CUDA_VISIBLE_DEVICES"
            )
        try:
            async with self.turns[trial]:  # a restarted trial may call before its last call ends
                return await work(engine)
        except RuntimeError as error:
            if engine.backend.is_broken():  # whichever trial noticed, any may be to blame
                raise WorkerDied(str(error).partition("\n")[0]) from None
            raise
        finally:
            self.last_calls[trial] = time.monotonic()

    async def _open(self) -> "Engine":
        engine = _new_engine(self.config.with_images(await self.config.data), gpu=True)
        self.gpu_fault = (await engine.describe()).gpu_fault
        self._idle_watch = asyncio.create_task(self._leave_when_idle(engine))
        return engine

    async def _leave_when_idle(self, engine: "Engine") -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            for trial, called in list(self.last_calls.items()):
                if time.monotonic() - called > IDLE_SECONDS and not self.turns[trial].locked():
                    del self.last_calls[trial], self.turns[trial]
                    await engine.forget(trial)
            if not self.turns:
                os._exit(0)


_RemoteWorker = ray.remote(num_cpus=0, num_gpus=0)(GpuWorker)


def _new_engine(data: Dataset, gpu: bool) -> "Engine":
    engine_type = import_engine()
    from vit.training.backend import Backend

    return engine_type(data, Backend.best(gpu))


@cache
def import_engine() -> type["Engine"]:
    """Late, since the driver needs no torch, nor does a trial that hands its epochs to a GPU."""
    # Threads that spin while they wait nearly stop a trial when cores are shared.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    with uncollected():
        from vit.engine.engine import Engine
    gc.freeze()  # nor need later collections look at it
    return Engine
