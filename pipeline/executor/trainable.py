"""A Tune trial: a light, reused process that asks its device's engine for epochs."""

from contextlib import suppress
from typing import Any

from ray import tune

from pipeline.executor.interface import TrialReport, TrialRequest
from pipeline.executor.worker import EngineLink, Work, WorkerDied
from pipeline.record.trial import Outcome
from vit.engine.protocol import Diverged, OutOfMemory, Progress

REPORT_SECONDS = 1.0  # Tune can stop a trial only between two reports
DEATHS_IN_COMPANY, DEATHS_ALONE = 2, 2  # of its worker, before a trial is isolated, then failed


class VitTrial(tune.Trainable):
    """Its config holds an `engine` and a `request`, and its result a `report` or a `fault`."""

    def setup(self, config: dict[str, Any]) -> None:
        self.engine = EngineLink(config["engine"])
        self._take(config["request"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._release(checkpoint=False)  # if it is still here, it was pruned
        self._take(new_config["request"])
        return True

    def cleanup(self) -> None:
        self._release(checkpoint=True)

    def step(self) -> dict[str, TrialReport | OSError]:
        report = TrialReport(self.seen + 1)
        try:
            if self._is_admitted():
                report = self._report(self.engine.call(self._next_epochs(), self.assignment.folder))
        except WorkerDied as error:
            report = self._after_death(error)
        except OutOfMemory as error:
            report = self._after_overflow(error)
        except Diverged as error:
            report = self._ending("diverged", str(error))
        except OSError as error:  # not this trial's, such as a full disk: it stops the search
            return {"fault": error}
        except Exception as error:
            report = self._ending("failed", f"{type(error).__name__}: {error}")
        if report.outcome != "running":
            self._release(checkpoint=False)
        return {"report": report}

    def _take(self, request: TrialRequest) -> None:
        self.assignment, self.seen, self.rungs = request.assignment, request.seen, request.rungs
        self.admitted, self.alone, self.deaths = False, False, 0
        self.has_begun = False

    def _is_admitted(self) -> bool:
        """Waits a little for room on the device."""
        if not self.admitted:
            assignment, alone, self.has_begun = self.assignment, self.alone, True
            self.admitted = self.engine.call(
                lambda engine: engine.admit(assignment, alone, REPORT_SECONDS), assignment.folder
            )
        return self.admitted

    def _next_epochs(self) -> Work[Progress]:
        """Up to the next rung. The first epoch is reported at once, as a sign of life."""
        assignment, seen = self.assignment, self.seen
        goal = min(epoch for epoch in (1, *self.rungs, assignment.job.epochs) if epoch > seen)
        return lambda engine: engine.advance(assignment, seen, goal, REPORT_SECONDS)

    def _report(self, progress: Progress) -> TrialReport:
        first, self.seen = self.seen + 1, self.seen + len(progress.epochs)
        outcome: Outcome = "completed" if self.seen == self.assignment.job.epochs else "running"
        return TrialReport(first, progress.epochs, progress.share, outcome)

    def _ending(self, outcome: Outcome, reason: str) -> TrialReport:
        return TrialReport(self.seen + 1, outcome=outcome, reason=reason)

    def _after_death(self, error: WorkerDied) -> TrialReport:
        """Any trial on the GPU may have killed the worker. Only isolation shows which."""
        self.deaths += self.admitted or not self.alone
        self.admitted, self.alone = False, self.alone or self.deaths >= DEATHS_IN_COMPANY
        if self.deaths < DEATHS_IN_COMPANY + DEATHS_ALONE:
            return TrialReport(self.seen + 1)
        return self._ending(
            "failed", f"its worker keeps dying, even with the GPU to itself ({error})"
        )

    def _after_overflow(self, error: OutOfMemory) -> TrialReport:
        if self.alone:
            return self._ending("failed", f"out of memory with the device to itself ({error})")
        self._release(checkpoint=False)
        self.alone = True
        return TrialReport(self.seen + 1)

    def _release(self, checkpoint: bool) -> None:
        if not self.has_begun:  # Tune may have given this trial to another process instead
            return
        assignment = self.assignment
        with suppress(WorkerDied, OutOfMemory, OSError):  # the last good checkpoint stands
            self.engine.call(
                lambda engine: engine.release(assignment, checkpoint), assignment.folder
            )
        self.admitted = False
