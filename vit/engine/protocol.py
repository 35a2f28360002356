"""What an engine is given and what it answers, for processes that have no torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from vit.tensor_files import read_metadata
from vit.training.job import Epoch, Job

# In a trial's folder, besides its model once it has completed
CHECKPOINT_FILE = "checkpoint.safetensors"  # while it runs
SCORES_FILE = "scores.safetensors"  # of each test image, if its job asks
EVALUATION_FILE = "evaluation.safetensors"  # of a search's result on the test split


@dataclass(frozen=True)
class Assignment:
    job: Job
    folder: Path  # for its checkpoint and model; also its name on a worker
    home: Path | None = None  # the search's folder, if the job names a backbone or a probe in it


@dataclass(frozen=True)
class Progress:
    epochs: list[Epoch]  # those finished since the epoch that the caller has seen
    share: float  # of the schedule that is done


@dataclass(frozen=True)
class DeviceInfo:
    description: str  # of how it trains
    gpu_fault: str | None = None  # why it is a CPU, if it should be a GPU


class Diverged(ArithmeticError):
    """The loss blew up."""


class OutOfMemory(MemoryError):
    """The trial did not fit on its device."""


def read_history(file: Path) -> list[Epoch]:
    """A checkpoint and a model each hold the epochs that led to them."""
    return [Epoch.from_row(row) for row in json.loads(read_metadata(file)["history"])]
