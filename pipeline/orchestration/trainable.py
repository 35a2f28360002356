"""A Tune trial: a light, reused process that asks its device's engine for epochs."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ray import tune

from pipeline.orchestration.worker import EngineLink, Site, WorkerDied
from pipeline.record.trial import Outcome
from vit.training.job import Assignment, Diverged, Metrics, OutOfMemory

REPORT_SECONDS = 1.0  # Tune can stop a trial only between two reports
DEATHS_IN_COMPANY, DEATHS_ALONE = 2, 2  # of its worker, before a trial is isolated, then failed


@dataclass(frozen=True)
class Order:
    site: Site
    assignment: Assignment
    seen: int  # epochs that the driver has dealt with
    rungs: tuple[int, ...]  # epochs after which to await its decision


@dataclass(frozen=True)
class Report:
    first: int  # the number of the first of `epochs`
    epochs: list[Metrics] = field(default_factory=list)
    share: float | None = None  # of the schedule that is done
    outcome: Outcome = "running"
    reason: str = ""
    fault: OSError | None = None  # not this trial's, such as a full disk: it stops the search


class VitTrial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.engine = EngineLink(config["order"].site)
        self._take(config["order"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._release(checkpoint=False)  # if it is still here, it was pruned
        self._take(new_config["order"])
        return True

    def cleanup(self) -> None:
        self._release(checkpoint=True)

    def step(self) -> dict[str, Any]:
        first = self.seen + 1
        try:
            report = self._train()
        except WorkerDied as error:
            report = self._after_death(error)
        except OutOfMemory as error:
            report = self._after_overflow(error)
        except Diverged as error:
            report = Report(first, outcome="diverged", reason=str(error))
        except OSError as error:
            report = Report(first, fault=error)
        except Exception as error:
            report = Report(first, outcome="failed", reason=f"{type(error).__name__}: {error}")
        if report.outcome != "running":
            self._release(checkpoint=False)
        return {"report": report}

    def _take(self, order: Order) -> None:
        self.order, self.seen = order, order.seen
        self.admitted, self.alone, self.deaths = False, False, 0
        self.has_begun = False

    def _train(self) -> Report:
        assignment, first = self.order.assignment, self.seen + 1
        if not self.admitted:
            self.has_begun = True
            self.admitted = self.engine.call("admit", assignment, self.alone, REPORT_SECONDS)
            if not self.admitted:
                return Report(first)
        last = assignment.job.epochs
        # The first epoch is reported at once, as a sign of life.
        goal = min(epoch for epoch in (1, *self.order.rungs, last) if epoch > self.seen)
        progress = self.engine.call("advance", assignment, self.seen, goal, REPORT_SECONDS)
        self.seen += len(progress.epochs)
        outcome: Outcome = "completed" if self.seen == last else "running"
        return Report(first, progress.epochs, progress.share, outcome)

    def _after_death(self, error: WorkerDied) -> Report:
        """Any trial on the card may have killed the worker. Only isolation shows which."""
        self.deaths += self.admitted or not self.alone
        self.admitted, self.alone = False, self.alone or self.deaths >= DEATHS_IN_COMPANY
        if self.deaths < DEATHS_IN_COMPANY + DEATHS_ALONE:
            return Report(self.seen + 1)
        reason = f"its GPU worker keeps dying, even with the card to itself ({error})"
        return Report(self.seen + 1, outcome="failed", reason=reason)

    def _after_overflow(self, error: OutOfMemory) -> Report:
        if self.alone:
            reason = f"out of memory with the device to itself ({error})"
            return Report(self.seen + 1, outcome="failed", reason=reason)
        self._release(checkpoint=False)
        self.alone = True
        return Report(self.seen + 1)

    def _release(self, checkpoint: bool) -> None:
        if not self.has_begun:  # Tune may have given this trial to another process instead
            return
        with suppress(WorkerDied, OutOfMemory, OSError):  # the last good checkpoint stands
            self.engine.call("release", self.order.assignment, checkpoint)
        self.admitted = False
