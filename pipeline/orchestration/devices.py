"""The GPUs or CPU cores that Ray has, as the driver sees them."""

import importlib
import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from pipeline.errors import SearchFailed
from pipeline.orchestration.worker import EngineLink, Site, WorkerDied
from vit.cost import Cost
from vit.data import Dataset
from vit.training.defaults import suited_lanes
from vit.training.job import Job, OutOfMemory

MOST_THREADS = 8  # a small model gains nothing from more


class Devices:
    def __init__(self, data: Dataset, scratch: Path, private: bool) -> None:
        self.site, self.scratch = Site(ray.put(data), uuid.uuid4().hex), scratch
        self.gpu, self.lanes = "GPU" in ray.cluster_resources(), 1
        self.path = "CPU, float32"
        self.most: int | None = None
        asking = self._submit("describe") if self.gpu else None
        importlib.import_module("pipeline.orchestration.tuning")  # meanwhile
        if asking:
            self.path, usable = _answer(asking)
            self.gpu = usable or not private  # a card that this torch cannot use is no card

    @property
    def count(self) -> int:
        """Of cards, or of cores. Nodes may come and go."""
        return int(ray.cluster_resources().get("GPU" if self.gpu else "CPU", 0))

    def choose_lanes(self, job: Job, cost: Cost, wanted: int | None) -> None:
        """Decide how many trials like `job` share a card. Each core runs one."""
        self.most = None if self.gpu else wanted
        if self.gpu:
            useful = suited_lanes(job.params, cost)
            self.lanes = wanted or min(useful, int(1 / max(self.call("need", job), 1e-6)))

    def capacity(self) -> int:
        """Trials at once."""
        return max(min(self.count * self.lanes, self.most or 10**6), 1)

    def threads_alone(self) -> int:
        """For a trial that has the machine to itself."""
        cores = max(int(node["Resources"].get("CPU", 1)) for node in ray.nodes() if node["Alive"])
        return 1 if self.gpu else min(cores, self.most or cores, MOST_THREADS)

    def resources(self, trials: int, threads: int) -> dict[str, float]:
        """What each of a stage's `trials` reserves. A light one takes no core, or cores would limit
        the lanes. Ray fills one card before the next, so few trials take larger shares to spread out.
        """
        if not self.gpu:
            return {"CPU": min(threads, self.threads_alone())}
        lanes = min(self.lanes, math.ceil(trials / max(self.count, 1)))
        return {"CPU": 0, "GPU": 10_000 // lanes / 10_000}

    def call(self, method: str, *arguments: Any) -> Any:
        """Run a method of `Engine` on any device."""
        return _answer(self._submit(method, *arguments))

    def __str__(self) -> str:
        plural = "s" * (self.count != 1)
        if self.gpu:
            return f"{self.count} GPU{plural} x {self.lanes} lanes: {self.path}"
        return f"{self.capacity()} of {self.count} core{plural}, one trial each: {self.path}"

    def _submit(self, method: str, *arguments: Any) -> Any:
        share = {"num_cpus": 0, "num_gpus": 0.01} if self.gpu else {"num_cpus": 1}
        return _on_device.options(**share, retry_exceptions=[WorkerDied]).remote(
            self.site, method, *arguments
        )


@contextmanager
def open_devices(data: Dataset, scratch: Path, private: bool) -> Iterator[Devices]:
    devices = Devices(data, scratch, private)
    try:
        yield devices
    finally:
        for name in () if private else ray.util.list_named_actors():  # workers are detached
            if name.startswith(devices.site.run):
                with suppress(ValueError):
                    ray.kill(ray.get_actor(name))


@ray.remote(max_calls=0)
def _on_device(site: Site, method: str, *arguments: Any) -> Any:
    return EngineLink(site).call(method, *arguments)


def _answer(pending: Any) -> Any:
    try:
        return ray.get(pending)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        hint = " Try a smaller --image-size, --limit or batch_size." * isinstance(
            cause, OutOfMemory
        )
        raise SearchFailed(f"{type(cause).__name__}: {cause}.{hint}") from cause
