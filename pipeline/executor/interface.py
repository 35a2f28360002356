"""What the stages may ask of whatever runs their trials. No Ray."""

from dataclasses import dataclass, field
from typing import Protocol

from pipeline.planning.devices import Devices
from pipeline.record.trial import Outcome
from vit.engine.protocol import Assignment
from vit.tasks.metric import Scores
from vit.training.job import Epoch, Job


@dataclass(frozen=True)
class TrialRequest:
    assignment: Assignment
    seen: int  # epochs that the stage has dealt with
    rungs: tuple[int, ...]  # epochs after which to await its decision


@dataclass(frozen=True)
class TrialReport:
    first: int  # the number of the first of `epochs`
    epochs: list[Epoch] = field(default_factory=list)
    share: float | None = None  # of the schedule that is done
    outcome: Outcome = "running"
    reason: str = ""

    @property
    def last(self) -> int:
        return self.first + len(self.epochs) - 1


class Supervisor(Protocol):
    """A stage, as an executor sees it. It may raise `OSError` or `SearchFailed` to stop."""

    expected_trials: float
    at_once: float  # the most trials that may run
    threads: int  # of each, on a CPU

    def next_request(self) -> TrialRequest | None:
        """Asked whenever there is room, until it gives None."""

    def on_report(self, request: TrialRequest, report: TrialReport) -> bool:
        """Whether the trial goes on."""

    def is_out_of_time(self) -> bool: ...


class Executor(Protocol):
    def devices(self) -> Devices: ...

    def throughput(self, job: Job, seconds: float) -> float:
        """Images a second with a device to itself, timed for about `seconds`."""

    def run(self, supervisor: Supervisor) -> None:
        """Until its trials have ended. Those that are stopped early leave checkpoints."""

    def evaluate(self, assignment: Assignment) -> Scores:
        """Score a completed trial's model on the test split."""
