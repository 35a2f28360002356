"""The GPUs or CPU cores that Ray has, as the driver sees them."""

import importlib
import math
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from pipeline.cluster import environment, storage
from pipeline.cluster.nodes import Nodes
from pipeline.errors import SearchFailed
from pipeline.orchestration.worker import NO_MEMORY, EngineLink, Site, WorkerDied
from pipeline.wording import counted
from vit.cost import Cost
from vit.data import Dataset
from vit.errors import InputError
from vit.training.defaults import suited_lanes
from vit.training.job import Job, OutOfMemory

MOST_THREADS = 8  # a small model gains nothing from more

# Of the object store, that images may take. Larger sets are mapped from their file, which costs one
# machine nothing, but sends a cluster's reads over the network.
PRIVATE_STORE_SHARE, JOINED_STORE_SHARE = 0.25, 0.8


class Devices:
    def __init__(self, nodes: Nodes, site: Site, scratch: Path, private: bool) -> None:
        self.gpu_fault: str | None = None
        self.nodes, self.site, self.scratch, self.private = nodes, site, scratch, private
        self.most_gpus = 0 if private else _most_gpus()
        self.gpu, self.lanes = bool(nodes.total("GPU")), 1
        if not private:
            nodes.check("GPU" if self.gpu else "CPU", site.beacon, site.images)
        self.backend = "CPU, float32"
        self.most_trials: int | None = None
        self._is_warm = False
        asking = self._submit("describe") if self.gpu else None
        importlib.import_module("pipeline.orchestration.tuning")  # meanwhile
        if asking:
            self.backend, self.gpu_fault = _answer(asking)
            self.gpu = not self.gpu_fault
        if self.gpu_fault and not private:  # its CPUs were sized to feed GPUs, not to train
            raise InputError(f"The cluster's GPUs cannot be used: {self.gpu_fault}.")

    @property
    def count(self) -> int:
        """Of cards, or of cores. Nodes may come and go."""
        return self.nodes.total("GPU" if self.gpu else "CPU")

    def choose_lanes(self, job: Job, cost: Cost, wanted: int | None) -> None:
        """Decide how many trials like `job` share a card. Each core runs one."""
        self.most_trials = None if self.gpu else wanted
        if self.gpu:
            self.lanes = wanted or suited_lanes(job.params, cost, self.call("need", job))

    def capacity(self) -> int:
        """Trials at once. On a cluster a few more wait, since that is what makes it grow."""
        count, waiting = self.count, int(not self.private)
        if self.most_gpus:  # it doubles, so TPE never proposes far ahead of its results
            waiting = max(min(count, self.most_gpus - count), 0) * self.lanes
        return max(min(count * self.lanes + waiting, self.most_trials or 10**6), 1)

    def threads_alone(self) -> int:
        """For a trial that has the machine to itself."""
        cores = max(self.nodes.amounts("CPU").values(), default=1)
        return 1 if self.gpu else min(cores, self.most_trials or cores, MOST_THREADS)

    def resources(self, trials: int, threads: int) -> dict[str, float]:
        """What each of a stage's `trials` reserves. A light one takes no core, or cores would
        limit the lanes. Ray fills one card before the next, so few trials take larger shares.
        """
        if not self.gpu:
            return {"CPU": min(threads, self.threads_alone())}
        lanes = min(self.lanes, math.ceil(trials / max(self.count, 1)))
        return {"CPU": 0, "GPU": 10_000 // lanes / 10_000}

    def call(self, method: str, *arguments: Any) -> Any:
        """Run a method of `Engine` on any device."""
        return _answer(self._submit(method, *arguments))

    def warm_up(self) -> None:
        """The first core that falls idle imports torch, or the test score would wait for that."""
        if self.private and not self._is_warm:
            self._warming = self._submit("describe")  # kept, or Ray would print its errors

    def __str__(self) -> str:
        if self.gpu:
            return f"{counted(self.count, 'GPU')} x {counted(self.lanes, 'lane')}: {self.backend}"
        used = min(self.capacity(), self.count)
        return f"{used} of {counted(self.count, 'core')}, one trial each: {self.backend}"

    def _submit(self, method: str, *arguments: Any) -> Any:
        share = {"num_cpus": 0, "num_gpus": 0.01} if self.gpu else {"num_cpus": 1}
        task = _on_device.options(**share, retry_exceptions=[WorkerDied])
        self._is_warm = True
        return task.remote(self.site, method, *arguments)


@contextmanager
def open_devices(
    data: Dataset, out: Path, scratch: Path, private: bool, say: Callable[[str], None]
) -> Iterator[Devices]:
    nodes, run = Nodes(), uuid.uuid4().hex
    if not private:
        nodes.wait_for("GPU" if _most_gpus() or nodes.total("GPU") else "CPU", say)
    share = PRIVATE_STORE_SHARE if private else JOINED_STORE_SHARE
    room = share * min(nodes.amounts("object_store_memory").values())
    if images := data.images_file if data.images.nbytes > room else None:
        data = replace(data, images=data.images[:0])
    with nullcontext() if private else storage.beacon(out, run) as beacon:
        try:
            devices = Devices(nodes, Site(ray.put(data), run, beacon, images), scratch, private)
            if devices.gpu_fault:
                say(f"The GPU cannot be used, so the CPU trains: {devices.gpu_fault}.")
            yield devices
        finally:
            for name in () if private else ray.util.list_named_actors():  # workers are detached
                if name.startswith(run):
                    with suppress(ValueError):
                        ray.kill(ray.get_actor(name))


def _most_gpus() -> int:
    if not (text := os.environ.get(environment.GPUS) or "0").isdecimal():
        raise InputError(f"{environment.GPUS} is {text!r}, but it should be a number of GPUs.")
    return int(text)


@ray.remote(max_calls=0)
def _on_device(site: Site, method: str, *arguments: Any) -> Any:
    return EngineLink(site).call(method, *arguments)


def _answer(pending: Any) -> Any:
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
