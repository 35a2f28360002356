"""Hands a stage's trials to the executor, and records what comes back."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.executor.interface import TrialReport, TrialRequest
from pipeline.record.trial import Outcome, Stage, Trial
from pipeline.stages.session import Session
from vit.engine.protocol import Assignment


class TrialQueue:
    """A supervisor that runs the given trials, each to its end."""

    at_once = math.inf

    def __init__(self, session: Session, stage: Stage, trials: list[Trial], threads: int) -> None:
        self.session, self.stage, self.threads = session, stage, threads
        self.waiting = [trial for trial in trials if trial.outcome == "running"]
        self.expected_trials: float = len(trials)
        self._begun: dict[Path, Trial] = {}  # by folder

    @contextmanager
    def running(self) -> Iterator[None]:
        """Unfinished trials that the stage no longer wants are given up first."""
        journal, folder = self.session.journal, self.session.folder
        for trial in journal.trials(self.stage):
            if trial.outcome == "running" and trial not in self.waiting:
                folder.tidy(journal.finish(trial, "interrupted", "its inputs changed"))
        try:
            with self.session.display.stage(self.stage, self.expected_trials):
                yield
        finally:
            for trial in journal.trials():  # a pruned trial may checkpoint as it is stopped
                folder.tidy(trial)

    def next_request(self) -> TrialRequest | None:
        if not (trial := self.next_trial()):
            return None
        folder = self.session.folder
        self._begun[folder.of(trial)] = trial
        self.session.display.advance(trial, trial.share)
        seen = max(len(trial.history) - 1, 0)  # a kill may have come between a score and its effect
        assignment = Assignment(trial.job, folder.of(trial), folder.path)
        return TrialRequest(assignment, seen, self.rungs(trial))

    def on_report(self, request: TrialRequest, report: TrialReport) -> bool:
        session, trial = self.session, self._begun[request.assignment.folder]
        trial = session.journal.extend(trial, report.first, report.epochs)
        if self.stage != "final":  # a final model that is replaced gives its time back
            session.stopwatch.record()
        if report.share is not None:
            session.display.advance(trial, report.share)
        if report.outcome != "running":
            self._finish(trial, report.outcome, report.reason)
        elif report.epochs and self.prunes(trial, report.last):
            self._finish(trial, "pruned", f"it was not in the best third after epoch {report.last}")
        return session.journal.latest(trial).outcome == "running"

    def is_out_of_time(self) -> bool:
        return False

    def next_trial(self) -> Trial | None:
        return self.waiting.pop(0) if self.waiting else None

    def rungs(self, trial: Trial) -> tuple[int, ...]:
        """The epochs after which `trial` waits for the decision on whether it goes on."""
        return ()

    def prunes(self, trial: Trial, epoch: int) -> bool:
        return False

    def on_end(self, trial: Trial) -> None:
        """May raise to stop the search."""

    def _finish(self, trial: Trial, outcome: Outcome, reason: str) -> None:
        trial = self.session.journal.finish(trial, outcome, reason)
        del self._begun[self.session.folder.of(trial)]
        self.session.folder.tidy(trial)
        self.session.display.finish(trial)
        self.on_end(trial)


def run_to_end(
    session: Session, stage: Stage, trials: list[Trial], threads: int = 1
) -> list[Trial]:
    """Returns them as they have ended. If all had, the executor never starts."""
    queue = TrialQueue(session, stage, trials, threads)
    with queue.running():
        if queue.waiting:
            session.executor.run(queue)
    return [session.journal.latest(trial) for trial in trials]
