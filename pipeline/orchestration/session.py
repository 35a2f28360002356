"""What the stages of one command share."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.options import Options
from pipeline.orchestration.planning import Pace, make_plan
from pipeline.orchestration.runtime import ray_runtime
from pipeline.orchestration.signals import Signals
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.terminal.display import Display
from search_spaces.schema import Request
from vit.data import Dataset
from vit.training.job import Job

if TYPE_CHECKING:
    from pipeline.orchestration.devices import Devices


@dataclass
class Session:
    options: Options
    data: Dataset
    folder: Folder
    journal: Journal
    display: Display
    signals: Signals
    stack: ExitStack  # what is put on it is closed when the command ends
    started: float  # by the monotonic clock
    plan: Plan = field(init=False)

    def __post_init__(self) -> None:
        # The search's earlier runs count against --time. A final model that is replaced does not.
        self._launched = self.started
        self.started -= self.journal.note("search", "seconds", 0.0)

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float:
        return (self.options.time or math.inf) - self.seconds_used

    @property
    def seconds_since_launch(self) -> float:
        return time.monotonic() - self._launched

    @cached_property
    def devices(self) -> "Devices":
        """Ray starts at first use, so a finished search never starts it."""
        devices = self._all_devices
        baseline = self.plan.baseline
        devices.choose_lanes(baseline, self.plan.cost(baseline.params), self.options.lanes)
        self.display.say(f"Training on {devices}")
        return devices

    def begin(self, request: Request) -> None:
        """Make a new search's plan and write it down."""
        devices = self._all_devices
        self.plan = make_plan(self.options, self.data, request, devices.gpu)
        if self.options.time:
            speed = self.images_a_second(self.plan.baseline)
            parallel = (
                devices.count if devices.gpu else min(devices.count, self.options.lanes or 99)
            )
            pace = Pace(speed * max(self.seconds_left, 1), parallel)
            self.plan = make_plan(self.options, self.data, request, devices.gpu, pace)
        self.folder.write_plan(self.plan)

    def images_a_second(self, job: Job) -> float:
        """Measured, with a device to itself."""
        seconds = min(max(self.seconds_left / 150, 0.5), 5)
        return self._all_devices.call("images_a_second", job, seconds)

    @cached_property
    def _all_devices(self) -> "Devices":
        with self.signals.deferred():
            scratch = self.stack.enter_context(ray_runtime(self.options.address))
        from pipeline.orchestration.devices import open_devices

        return self.stack.enter_context(open_devices(self.data, scratch, not self.options.address))
