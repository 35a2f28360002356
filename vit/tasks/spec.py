"""The half of a task that needs no torch: its metrics, its baseline and what it shows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from vit.data import Dataset
from vit.data.dataset import Indices
from vit.data.source import LabelTask
from vit.shapes import Head, Normalisation, Shape
from vit.tasks.by_class import ClassScores
from vit.tasks.calibration import Calibration
from vit.tasks.metric import Metric, Scores

Arrays = dict[str, np.ndarray]
Classes = tuple[str, ...]


class Objective(NamedTuple):
    metric: Metric  # on the validation images, which ranks trials
    measure: str  # its counterpart in `TaskSpec.measures`, which the verdict is about
    test_metric: Metric  # its counterpart for the result
    baseline: str  # what a model does that has learned nothing, such as "guessing"
    note: str = ""  # what the user should know of it


@dataclass(frozen=True)
class Robustness:
    """A task's validation metrics for the stress sets."""

    clean: Metric
    stressed: Metric  # the mean of the sets
    by_set: Mapping[str, str]  # the name of each set's metric


class Remark(NamedTuple):
    """A further figure beside the test score."""

    label: str
    value: str
    note: str


class Paired(NamedTuple):
    """A score for each image, whose mean is a metric."""

    model: np.ndarray
    baseline: np.ndarray


class TaskSpec(ABC):
    reads: ClassVar[LabelTask]  # the form of its labels
    is_calibrated: ClassVar[bool] = False  # on validation images that the final model leaves alone
    needs_float32: ClassVar[bool] = False  # to be scored, since bf16 would move its answers
    objectives: ClassVar[Mapping[str, Objective]]  # by --objective; one is `clean`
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
        self,
        images: np.ndarray,
        predictions: np.ndarray,
        classes: Classes,
        calibration: Calibration,
    ) -> Mapping[str, Sequence[str] | np.ndarray]:
        """What `predict` writes for each of the `images`: text, or uint8 images (N, H, W, C)."""

    def labels(
        self, predictions: np.ndarray, classes: Classes, calibration: Calibration
    ) -> list[Any]:
        """What a program gets for each image, if it asks for no probabilities."""
        return list(predictions.squeeze(1).tolist() if predictions.ndim == 2 else predictions)

    def usual_objective(self, data: Dataset) -> str:
        return "clean"

    def image_weights(self, labels: np.ndarray, objective: str) -> np.ndarray | None:
        """What each of these images counts for, if they differ. The mean is 1."""
        return None

    def starting_calibration(self, data: Dataset) -> Calibration:
        """The one that holds while a model trains."""
        return Calibration()

    def prediction_type(self, shape: Shape, classes: Classes) -> tuple[str, tuple[int, ...]]:
        """The dtype and shape of one image's prediction."""
        return "float32", (self.head(shape, classes).outputs,)

    def validation_passes(self, objective: str, epochs: int) -> int:
        """How often a trial runs its model over the validation images."""
        return epochs

    def image_scores(self, stored: Arrays, labels: np.ndarray, objective: str) -> Arrays:
        """Those of `measures` that a verdict compares, from what `Task.score_images` gave.

        A metric that is no mean over images is spread over them by each one's influence on it.
        """
        return stored

    def shown_measures(self, objective: str) -> list[str]:
        """Those that get a line below the verdict."""
        return list(self.measures)

    def test_scores(
        self, evaluation: Arrays, data: Dataset, objective: str, among: Indices
    ) -> Paired | None:
        """On the objective's test metric, for the images at those places in the test split."""
        if "scores" not in evaluation:
            return None
        return Paired(evaluation["scores"][among], np.full(len(among), self.baseline(data)))

    def errors(self, scores: Scores) -> list[float]:
        """From validation scores, each kind of error by which one recipe can harm a model."""
        return [scores[self.validation_loss]]

    def tolerates_flips(self, scores: Scores, baseline: float) -> bool:
        """Whether a model's validation scores show that mirrored images keep their targets."""
        return False

    def remarks(self, test: Scores, objective: str) -> list[Remark]:
        return []

    def by_class(self, evaluation: Arrays, classes: Classes) -> list[ClassScores]:
        return []

    def mistakes(self, evaluation: Arrays) -> Indices:
        """The places in the test split of the images that it gets wrong, the worst first."""
        return np.empty(0, np.int64)

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        """From the arrays of `Task.evaluate`, the variables of the folder's `exhibits.html`.

        It also gets the test images' `names`.
        """
        return evaluation
