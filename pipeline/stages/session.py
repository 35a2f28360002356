"""What the stages of one command share."""

import time
from dataclasses import dataclass, replace

from pipeline.executor.interface import Executor
from pipeline.planning.budget import Budget
from pipeline.planning.planner import REGIMES
from pipeline.planning.regime import Regime
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.terminal.display import Display

RECORD_SECONDS = 2  # between two entries of the time that is spent


@dataclass(frozen=True)
class Stopwatch:
    at_launch: Budget
    launched: float  # by the monotonic clock
    journal: Journal

    def budget(self) -> Budget:
        elapsed, ledger = time.monotonic() - self.launched, self.journal.ledger
        limits = self.at_launch.limits.assuming(ledger.assumed_seconds)
        return replace(self.at_launch, elapsed=elapsed, ledger=ledger, limits=limits)

    def record(self) -> None:
        """For the next run, against whose time it counts."""
        ledger, spent = self.journal.ledger, self.budget().spent
        if spent >= ledger.seconds + RECORD_SECONDS:
            self.journal.write_ledger(ledger.replace(seconds=round(spent, 1)))


@dataclass(frozen=True)
class Session:
    plan: Plan
    folder: Folder
    journal: Journal
    executor: Executor
    stopwatch: Stopwatch
    display: Display

    @property
    def budget(self) -> Budget:
        """As it stands now."""
        return self.stopwatch.budget()

    def reserving(self, seconds: float) -> "Session":
        """With that much less time left."""
        stopwatch = replace(self.stopwatch, launched=self.stopwatch.launched - seconds)
        return replace(self, stopwatch=stopwatch)

    @property
    def regime(self) -> Regime:
        return REGIMES[self.plan.regime]
