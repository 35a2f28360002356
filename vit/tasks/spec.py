"""The half of a task that needs no torch: its metrics, its baseline and what it shows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from vit.data import Dataset
from vit.shapes import Head, Normalisation, Shape
from vit.tasks.metric import Metric, Scores

Arrays = dict[str, np.ndarray]
Classes = tuple[str, ...]


class Objective(NamedTuple):
    metric: Metric  # on the validation images, which ranks trials
    measure: str  # its counterpart in `TaskSpec.measures`, which the verdict is about


@dataclass(frozen=True)
class Robustness:
    """A task's validation metrics for the stress sets."""

    clean: Metric
    stressed: Metric  # the mean of the sets
    by_set: Mapping[str, str]  # the name of each set's metric


class Remark(NamedTuple):
    """A figure that puts the test score in its place."""

    label: str
    value: str
    note: str


class TaskSpec(ABC):
    needs_labels: ClassVar[bool]
    objectives: ClassVar[Mapping[str, Objective]]  # by --objective, whose default is `clean`
    test_metric: ClassVar[Metric]
    measures: ClassVar[Mapping[str, Metric]]  # scores of one test image, which a verdict compares
    validation_loss: ClassVar[str] = "val_loss"  # the score that shows a model to have diverged
    normalisation: ClassVar[Normalisation | None] = None  # of every channel, if the task fixes it
    robustness: ClassVar[Robustness | None] = None

    @abstractmethod
    def head(self, shape: Shape, classes: Classes) -> Head: ...

    @abstractmethod
    def baseline(self, data: Dataset) -> float:
        """The test score of a model that has learned nothing from the pixels."""

    @abstractmethod
    def columns(
        self, images: np.ndarray, predictions: np.ndarray, classes: Classes
    ) -> Mapping[str, Sequence[str] | np.ndarray]:
        """What `predict` writes for each of the `images`: text, or uint8 images (N, H, W, C)."""

    def prediction_type(self, shape: Shape, classes: Classes) -> tuple[str, tuple[int, ...]]:
        """The dtype and shape of one image's prediction."""
        return "float32", (self.head(shape, classes).outputs,)

    def validation_passes(self, objective: str, epochs: int) -> int:
        """How often a trial runs its model over the validation images."""
        return epochs

    def image_scores(self, stored: Arrays) -> Arrays:
        """Every one of `measures`, from what `Task.score_images` gave."""
        return stored

    def shown_measures(self) -> list[str]:
        """Those that get a line below the verdict."""
        return list(self.measures)

    def errors(self, scores: Scores) -> list[float]:
        """From validation scores, each kind of error by which one recipe can harm a model."""
        return [scores[self.validation_loss]]

    def tolerates_flips(self, scores: Scores, baseline: float) -> bool:
        """Whether a model's validation scores show that mirrored images keep their targets."""
        return False

    def remarks(self, test: Scores, baseline: float, classes: Classes) -> list[Remark]:
        return [Remark("baseline", self.test_metric.format(baseline), "with nothing learned")]

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        """From the arrays of `Task.evaluate`, the variables of the folder's `exhibits.html`."""
        return evaluation
