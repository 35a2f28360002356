from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from vit.data import Dataset
from vit.shapes import Head, Shape
from vit.stress_sets import STRESS_SETS
from vit.tasks.classify.mistakes import confusion, worst_mistakes
from vit.tasks.metric import Metric, Scores
from vit.tasks.spec import Arrays, Classes, Objective, Remark, Robustness, TaskSpec

VAL_ACC = Metric("val_acc", "validation accuracy")
STRESS_ACC = Metric("stress_acc", "stressed accuracy")
ROBUST_ACC = Metric("robust_acc", "mean of clean and stressed accuracy")

IMBALANCED = 1.2  # times its fair share, in the largest class
MIRROR_RETAINS = 0.97  # of the accuracy above the baseline, if mirroring keeps labels
CLASS_RETAINS = 0.6  # of each class's hits: few images, so a looser bound


class ClassifySpec(TaskSpec):
    needs_labels = True
    objectives: ClassVar = {
        "clean": Objective(VAL_ACC, "clean"),
        "robust": Objective(ROBUST_ACC, "robust"),
    }
    test_metric = Metric("test_acc", "test accuracy")
    measures: ClassVar = {
        "clean": Metric("clean", "test accuracy"),
        "stressed": Metric("stressed", "stressed accuracy"),
        "robust": Metric("robust", "the mean of clean and stressed accuracy"),
    }
    robustness = Robustness(VAL_ACC, STRESS_ACC, {name: f"{name}_acc" for name in STRESS_SETS})

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(len(classes))

    def baseline(self, data: Dataset) -> float:
        """Always answering the most common class in training."""
        most_common = np.bincount(data.labels[data.train]).argmax()
        return float(np.mean(data.labels[data.test] == most_common))

    def columns(
        self, images: np.ndarray, predictions: np.ndarray, classes: Classes
    ) -> Mapping[str, Sequence[str]]:
        return {
            "label": [classes[label] for label in predictions.argmax(1)],
            "confidence": [f"{confidence:.4f}" for confidence in predictions.max(1)],
        }

    def validation_passes(self, objective: str, epochs: int) -> int:
        stressed_epochs = epochs if objective == ROBUST_ACC.name else 1
        return epochs + len(STRESS_SETS) * stressed_epochs + 1  # and once mirrored

    def image_scores(self, stored: Arrays) -> Arrays:
        return stored | {"robust": (stored["clean"] + stored["stressed"]) / 2}

    def shown_measures(self) -> list[str]:
        return ["clean", "stressed"]

    def errors(self, scores: Scores) -> list[float]:
        return [1 - scores.get(name, 0) for name in ("val_acc", "bal_acc")]

    def tolerates_flips(self, scores: Scores, baseline: float) -> bool:
        """The model never saw a mirrored image. If it reads them as well, they keep labels."""
        learned, retained = scores["val_acc"] - baseline, scores.get("mirror_acc", 0) - baseline
        has_learned = learned > (1 - baseline) / 3
        spares_every_class = scores.get("mirror_min", 0) >= CLASS_RETAINS
        return has_learned and retained >= MIRROR_RETAINS * learned and spares_every_class

    def remarks(self, test: Scores, baseline: float, classes: Classes) -> list[Remark]:
        if baseline <= IMBALANCED / len(classes):
            return []
        balanced = self.test_metric.format(test.get("test_bal_acc"))
        note = f"as the mean of the classes; always answering the largest scores {baseline:.2%}"
        return [Remark("balanced", balanced, note)]

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        return {
            "matrix": confusion(evaluation["labels"], evaluation["predictions"], classes),
            "mistakes": worst_mistakes(evaluation, classes),
        }


SPEC = ClassifySpec()
