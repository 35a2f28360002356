"""What a trial is asked to do, and what it answers. Plain data: no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vit.data.splits import Sampling
from vit.params import Params, Settings

Metrics = dict[str, float]
Objective = Literal["val_acc", "robust_acc", "val_mse"]
SIGNS = {"val_acc": 1, "robust_acc": 1, "val_mse": -1}  # make larger better

# In a trial's folder, besides its model once it has completed
CHECKPOINT_FILE = "checkpoint.safetensors"  # while it runs
SCORES_FILE = "scores.safetensors"  # on each test image, if its job asks
EXAM_FILE = "exam.safetensors"  # a search's result on the test split, for the report

NOISE = 0.5  # the spread of what a denoiser removes from images in [-1, 1]


class Job(Settings):
    """All that a trial's weights depend on, besides the data and the kind of device."""

    params: Params
    epochs: int
    seed: int = 0
    objective: Objective = "val_acc"
    epoch_size: int | None = None  # images drawn for an epoch, if not all
    eval_size: int | None = None  # images of a split that are scored, if time is too short for all
    sampling: Sampling = "first"  # of those images; a stored job names none
    refit: bool = False  # train on the validation images too, so there is no validation score
    test: bool = False  # score each test image at the end
    threads: int = 1  # on a CPU


@dataclass(frozen=True)
class Assignment:
    job: Job
    folder: Path  # for its checkpoint and model; also its name on a worker
    init: Path | None = None  # a saved model to start from


@dataclass(frozen=True)
class Progress:
    epochs: list[Metrics]  # those finished since the epoch that the caller has seen
    share: float  # of the schedule that is done


class Diverged(ArithmeticError):
    """The loss blew up."""


class OutOfMemory(MemoryError):
    """The trial did not fit on its device."""
