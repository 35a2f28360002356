"""The GPUs or CPU cores that Ray has, as the driver sees them."""

import math
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from pipeline.errors import SearchFailed
from pipeline.executor import environment, storage
from pipeline.executor.images import file_to_map
from pipeline.executor.nodes import Nodes
from pipeline.executor.worker import NO_MEMORY, EngineConfig, EngineLink, Work, WorkerDied
from pipeline.options import Options
from pipeline.planning.devices import Devices
from pipeline.system.machine import usable_memory
from pipeline.wording import counted
from vit.cost import Cost
from vit.cpu import cpu_has_bf16
from vit.data import Dataset
from vit.engine.protocol import DeviceInfo, OutOfMemory
from vit.engine.sharing import default_lanes
from vit.errors import InputError
from vit.training.job import Job

PROCESS_BYTES = 400 << 20  # with torch imported
MOST_THREADS = 8  # a small model gains nothing from more


class DevicePool:
    def __init__(self, nodes: Nodes, config: EngineConfig, scratch: Path, options: Options) -> None:
        self.nodes, self.config, self.scratch = nodes, config, scratch
        self._private, self._most_lanes = not options.address, options.lanes
        self._most_gpus = 0 if self._private else _most_gpus()
        self.gpu, self.lanes, self._description = bool(nodes.total("GPU")), 1, "CPU, float32"
        if not self._private:
            nodes.check("GPU" if self.gpu else "CPU", config.sentinel, config.images)
        self._info = self._describe() if self.gpu else None

    def check_gpu(self) -> str | None:
        """Falls back to the CPU if Ray's GPU cannot be used, and returns why."""
        if not self._info:
            return None
        info = _result(self._info)
        if info.gpu_fault and not self._private:  # its CPUs were sized to feed GPUs, not to train
            raise InputError(f"The cluster's GPUs cannot be used: {info.gpu_fault}.")
        self.gpu, self._description = not info.gpu_fault, info.description
        return info.gpu_fault

    def choose_lanes(self, job: Job, cost: Cost) -> None:
        """How many trials like `job` share a GPU. Each core runs one, if they fit in memory."""
        if not self.gpu:
            self._description = "CPU, bf16" if job.cpu_bf16 and cpu_has_bf16() else "CPU, float32"
        if not self.gpu and self._private and not self._most_lanes:
            each = PROCESS_BYTES + 2 * cost.train_bytes + cost.attention_bytes
            self._most_lanes = max(usable_memory() // each, 1)
        if self.gpu:
            share = self.call(lambda engine: engine.memory_share(job))
            self.lanes = self._most_lanes or default_lanes(job.params, cost, share)

    def devices(self) -> Devices:
        """As they are now. Nodes may come and go."""
        if self.gpu:
            return Devices(gpu=True, count=max(self.nodes.total("GPU"), 1), lanes=self.lanes)
        cores = self.nodes.amounts("CPU").values()
        count = max(min(sum(cores), self._most_lanes or sum(cores)), 1)
        return Devices(
            gpu=False,
            cpu_bf16=cpu_has_bf16(),
            count=count,
            threads=min(max(cores, default=1), count, MOST_THREADS),
        )

    def capacity(self) -> int:
        """Trials at once. On a cluster a few more wait, since that is what makes it grow."""
        count, waiting = self.nodes.total("GPU" if self.gpu else "CPU"), int(not self._private)
        if self._most_gpus:  # it doubles, so TPE never proposes far ahead of its results
            waiting = max(min(count, self._most_gpus - count), 0) * self.lanes
        room = max(count * self.lanes + waiting, 1)
        return room if self.gpu else min(room, self._most_lanes or room)

    def resources(self, trials: float, threads: int) -> dict[str, float]:
        """What each of a stage's `trials` reserves. On a GPU it takes no core, or cores would
        limit the lanes. Ray fills one GPU before the next, so few trials take larger shares.
        """
        devices = self.devices()
        if not self.gpu:
            return {"CPU": min(threads, devices.threads)}
        lanes = math.ceil(min(self.lanes, trials / devices.count))
        return {"CPU": 0, "GPU": 10_000 // lanes / 10_000}

    def call[T](self, work: Work[T]) -> T:
        """On the engine of any device."""
        return _result(self._submit(work))

    def __str__(self) -> str:
        count = self.devices().count
        if self.gpu:
            gpus, trials = counted(count, "GPU"), counted(self.lanes, "trial")
            return f"{gpus} x {trials} at once: {self._description}"
        cores = counted(self.nodes.total("CPU"), "core")
        return f"{count} of {cores}, one trial each: {self._description}"

    def _describe(self) -> "ray.ObjectRef[DeviceInfo]":
        return self._submit(lambda engine: engine.describe(), needs_gpu=False)

    def _submit[T](self, work: Work[T], needs_gpu: bool = True) -> "ray.ObjectRef[T]":
        share = {"num_cpus": 0, "num_gpus": 0.01} if self.gpu else {"num_cpus": 1}
        task = _remote_call.options(**share, retry_exceptions=[WorkerDied])
        return task.remote(self.config, work, needs_gpu)


@contextmanager
def open_pool(
    options: Options, data: Dataset, out: Path, scratch: Path, say: Callable[[str], None]
) -> Iterator[DevicePool]:
    nodes, run, private = Nodes(), uuid.uuid4().hex, not options.address
    if not private:
        nodes.wait_for("GPU" if _most_gpus() or nodes.total("GPU") else "CPU", say)
    store = min(nodes.amounts("object_store_memory").values())
    data = replace(data, names=())  # no worker needs them
    with ExitStack() as stack:
        if images := stack.enter_context(file_to_map(data, store, private)):
            data = replace(data, images=data.images[:0])
        sentinel = None if private else stack.enter_context(storage.sentinel(out, run))
        try:
            config = EngineConfig(ray.put(data), run, sentinel, images)
            yield DevicePool(nodes, config, scratch, options)
        finally:
            for name in () if private else ray.util.list_named_actors():  # workers are detached
                if name.startswith(run):
                    with suppress(ValueError):
                        ray.kill(ray.get_actor(name))


def _most_gpus() -> int:
    if not (text := os.environ.get(environment.GPUS) or "0").isdecimal():
        raise InputError(f"{environment.GPUS} is {text!r}, but it should be a number of GPUs.")
    return int(text)


def _on_device[T](config: EngineConfig, work: Work[T], needs_gpu: bool) -> T:
    return EngineLink(config).call(work, needs_gpu=needs_gpu)


_remote_call: Any = ray.remote(max_calls=0)(_on_device)


def _result[T](pending: "ray.ObjectRef[T]") -> T:
    try:
        return ray.get(pending)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, OutOfMemoryError) or NO_MEMORY in str(cause):
            raise SearchFailed(f"A task was stopped again and again: {NO_MEMORY}.") from cause
        message = f"{type(cause).__name__}: {cause}."
        if isinstance(cause, OutOfMemory):
            message += " Try a smaller --image-size, --limit or batch_size."
        raise SearchFailed(message) from cause
