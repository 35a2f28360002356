"""What the stages of one command share."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.options import Options
from pipeline.orchestration.runtime import ray_runtime
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.record.trial import Stage
from pipeline.signals import Signals
from pipeline.stages.budget import Budget
from pipeline.stages.planning import make_plan
from pipeline.stages.policy import Policy
from pipeline.stages.schedule import Pace
from pipeline.terminal.display import Display
from search_spaces.schema import Request
from vit.data import Dataset
from vit.training.defaults import suited_threads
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
    ray: ExitStack  # ends all that Ray runs for this command
    budget: Budget
    plan: Plan = field(init=False)

    @cached_property
    def devices(self) -> "Devices":
        """Ray starts at first use, so a finished search never starts it."""
        devices, baseline = self._all_devices, self.plan.baseline
        devices.choose_lanes(baseline, self.plan.cost(baseline.params), self.options.lanes)
        self.display.say(f"Training on {devices}")
        return devices

    def measured_plan(self, request: Request) -> Plan:
        """For a new search, on the devices that there are and at the speed that they have."""
        devices, options = self._all_devices, self.options
        plan = make_plan(options, self.data, request, devices.gpu)
        if options.time:
            parallel = devices.count if devices.gpu else min(devices.count, options.lanes or 99)
            seconds = self.budget.to_share(anew=True)
            pace = Pace(self.images_a_second(plan.baseline) * seconds, parallel)
            plan = make_plan(options, self.data, request, devices.gpu, pace)
        if plan.space.varied:
            return plan
        params = plan.baseline.params  # the only trial, so it may have all the cores
        threads = suited_threads(params, plan.cost(params), devices.threads_alone())
        return plan.model_copy(update={"threads": threads})

    def images_a_second(self, job: Job) -> float:
        """Measured, with a device to itself."""
        seconds = min(max(self.budget.left / 80, 0.8), 5)
        return self._all_devices.call("images_a_second", job, seconds)

    def run(self, stage: Stage, policy: Policy, trials: int, threads: int = 1) -> None:
        """Trials of a later stage that `policy` no longer wants are given up."""
        for trial in self.journal.trials(stage):
            if trial.outcome == "running" and trial not in policy.waiting:
                self.folder.tidy(self.journal.finish(trial, "interrupted", "its inputs changed"))
        if stage == "search" or policy.waiting:
            resources = self.devices.resources(trials, threads)
            from pipeline.orchestration.tuning import run_stage  # after Ray's settings are in place

            with self.display.stage(stage, trials):
                run_stage(self, stage, policy, resources)

    @cached_property
    def _all_devices(self) -> "Devices":
        with self.signals.deferred():
            scratch = self.ray.enter_context(ray_runtime(self.options.address))
        from pipeline.orchestration.devices import open_devices

        out, private = self.folder.path, not self.options.address
        return self.ray.enter_context(
            open_devices(self.data, out, scratch, private, self.display.say)
        )
