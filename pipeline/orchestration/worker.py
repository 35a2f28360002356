"""Where an engine lives: in the trial's own process on a CPU, or in one shared actor for a GPU."""

import asyncio
import gc
import importlib
import inspect
import os
import socket
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray.exceptions import ActorUnschedulableError, OutOfMemoryError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.cluster.storage import what_this_node_lacks
from pipeline.imports import uncollected
from vit.data import Dataset
from vit.training.job import Assignment

if TYPE_CHECKING:
    from vit.training.engine import Engine

IDLE_SECONDS = 60.0  # after which a silent trial is put away, and a worker without trials leaves
NO_MEMORY = "the machine ran out of memory. Free some, or lower --lanes, --image-size or batch_size"


@dataclass(frozen=True)
class Site:
    """What a process needs to reach its engine."""

    data: "ray.ObjectRef[Dataset]"
    run: str  # names this command's workers
    beacon: Path | None  # a file in --out, if there may be nodes that cannot see it
    images: Path | None  # the file to map, if `data` travels without its images

    def whole(self, data: Dataset) -> Dataset:
        if not self.images:
            return data
        return replace(data, images=np.asarray(np.load(self.images, mmap_mode="r")))


class WorkerDied(RuntimeError):
    pass


class EngineLink:
    """Calls methods of the engine for the device that Ray gave this process."""

    def __init__(self, site: Site) -> None:
        self.site, self.cards = site, ray.get_runtime_context().get_accelerator_ids()["GPU"]
        self._worker: Any = None
        self._lack = what_this_node_lacks(site.beacon, site.images)  # it may have joined late
        if not self.cards and not self._lack:
            self._engine = _new_engine(site.whole(ray.get(site.data)), False)
            self._runner = asyncio.Runner()

    def call(self, method: str, *arguments: Any) -> Any:
        if self._lack:
            raise OSError(self._lack)  # which stops the search, and blames no trial
        if not self.cards:
            return self._runner.run(_invoke(self._engine, method, arguments))
        try:
            self._worker = self._worker or self._find_worker()
            return ray.get(self._worker.call.remote(method, *arguments))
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
        node, card = ray.get_runtime_context().get_node_id(), self.cards[0]
        return _RemoteWorker.options(
            name=f"{self.site.run}/{node}/{card}",
            get_if_exists=True,
            lifetime="detached",
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        ).remote(self.site, card)


class GpuWorker:
    """Holds the data on one card and runs its trials, which reserve the card from Ray for it."""

    def __init__(self, site: Site, card: str) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = card
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # or streams share 8 queues
        self.site, self.card = site, card
        self.engine: asyncio.Future[Engine] | None = None
        self.heard: dict[Path, float] = {}  # when each trial last called
        self.turns: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def call(self, method: str, *arguments: Any) -> Any:
        self.engine = self.engine or asyncio.ensure_future(self._open())
        try:
            engine = await self.engine
        except Exception:
            self.engine = None  # the card may have been full for a moment
            raise
        if method != "describe" and (fault := engine.describe()[1]):  # one GPU among several
            where = f"GPU {self.card} of {socket.gethostname()}"
            raise OSError(f"{where} cannot be used: {fault}. Or hide it with CUDA_VISIBLE_DEVICES")
        trial = next((each.folder for each in arguments if isinstance(each, Assignment)), Path())
        try:
            async with self.turns[trial]:  # a restarted trial may call before its last call ends
                return await _invoke(engine, method, arguments)
        except RuntimeError as error:
            if engine.backend.is_broken():  # whichever trial noticed, any may be to blame
                raise WorkerDied(str(error).partition("\n")[0]) from None
            raise
        finally:
            self.heard[trial] = time.monotonic()

    async def _open(self) -> "Engine":
        engine = _new_engine(self.site.whole(await self.site.data), True)
        self._janitor = asyncio.create_task(self._leave_when_idle(engine))
        return engine

    async def _leave_when_idle(self, engine: "Engine") -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            for trial, heard in list(self.heard.items()):
                if time.monotonic() - heard > IDLE_SECONDS and not self.turns[trial].locked():
                    del self.heard[trial], self.turns[trial]
                    await engine.forget(trial)
            if not self.turns:
                os._exit(0)


_RemoteWorker = ray.remote(num_cpus=0, num_gpus=0)(GpuWorker)


def _new_engine(data: Dataset, gpu: bool) -> "Engine":
    _import_torch()
    from vit.training.device import Backend
    from vit.training.engine import Engine

    return Engine(data, Backend.best(gpu))


@cache
def _import_torch() -> None:
    """Late, since a trial that hands its epochs to a GPU worker never needs it."""
    # Threads that spin while they wait nearly stop a trial when cores are shared.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    with uncollected():
        importlib.import_module("vit.training.engine")
    gc.freeze()  # nor need later collections look at it


async def _invoke(engine: "Engine", method: str, arguments: tuple[Any, ...]) -> Any:
    answer = getattr(engine, method)(*arguments)
    return await answer if inspect.isawaitable(answer) else answer
