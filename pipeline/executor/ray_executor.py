"""The executor on Ray. Ray starts at first use, so a finished search never starts it."""

import logging
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.executor.interface import Supervisor
from pipeline.executor.runtime import ray_runtime
from pipeline.options import Options
from pipeline.planning.devices import Devices
from pipeline.record.plan import Plan
from pipeline.system.signals import Signals
from vit.data import Dataset
from vit.engine.protocol import Assignment
from vit.tasks.metric import Scores
from vit.training.job import Job

if TYPE_CHECKING:  # Ray reads its settings as it is imported, so these wait for `ray_runtime`
    from pipeline.executor.pool import DevicePool


class RayExecutor(ExitStack):
    """As a context, it ends all that Ray runs for this command."""

    def __init__(
        self,
        options: Options,
        data: Dataset,
        out: Path,
        signals: Signals,
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._options, self._data, self._out = options, data, out
        self._signals, self._say = signals, say
        self._unannounced: Plan | None = None

    def expect(self, plan: Plan) -> None:
        """A GPU gets as many lanes as fit the plan's first trial."""
        self._unannounced = plan

    def devices(self) -> Devices:
        return self._ready_pool().devices()

    def throughput(self, job: Job, seconds: float) -> float:
        return self._ready_pool().call(lambda engine: engine.throughput(job, seconds))

    def evaluate(self, assignment: Assignment) -> Scores:
        job = assignment.job  # from scratch, the test's time was planned at its training's speed
        threads = self.devices().threads if job.backbone else job.threads
        return self._ready_pool().call(lambda engine: engine.evaluate(assignment, threads))

    def run(self, supervisor: Supervisor) -> None:
        pool = self._ready_pool()
        from pipeline.executor.tuning import TuneBridge

        bridge = TuneBridge(supervisor, pool, self._signals)
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        with self._signals.deferred(), warnings.catch_warnings(action="ignore"):
            bridge.fit()
        if bridge.fault:
            raise bridge.fault

    def _ready_pool(self) -> "DevicePool":
        if plan := self._unannounced:
            self._pool.choose_lanes(plan.first_job, plan.cost(plan.first_params))
            self._say(f"Training on {self._pool}")
            self._unannounced = None
        return self._pool

    @cached_property
    def _pool(self) -> "DevicePool":
        with self._signals.deferred():
            scratch = self.enter_context(ray_runtime(self._options.address))
        from pipeline.executor.pool import open_pool

        pool = self.enter_context(
            open_pool(self._options, self._data, self._out, scratch, self._say)
        )
        import pipeline.executor.tuning  # noqa: F401 (takes seconds, in which a GPU's worker starts)

        if fault := pool.check_gpu():
            self._say(f"The GPU cannot be used, so the CPU trains: {fault}.")
        return pool
