"""What a trial is asked to do, and what it answers. Plain data: no torch."""

from dataclasses import dataclass
from pathlib import Path

from vit.params import Params, Settings

Metrics = dict[str, float]

MODEL_FILE, CHECKPOINT_FILE = "model.safetensors", "checkpoint.safetensors"


class Job(Settings):
    """All that a trial's weights depend on, besides the data and the kind of device."""

    params: Params
    epochs: int
    seed: int = 0
    epoch_size: int | None = None  # images drawn for an epoch, when time is too short for all
    refit: bool = False  # train on the validation images too, so there is no validation score
    threads: int = 1  # on a CPU


@dataclass(frozen=True)
class Assignment:
    job: Job
    folder: Path  # for its checkpoint and model; also its name on a worker


@dataclass(frozen=True)
class Progress:
    epochs: list[Metrics]  # those finished since the epoch that the caller has seen
    share: float  # of the schedule that is done


class Diverged(ArithmeticError):
    """The loss blew up."""


class OutOfMemory(MemoryError):
    """The trial did not fit on its device."""
