from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from vit.data import Dataset
from vit.data.dataset import Indices, class_counts
from vit.shapes import Head, Shape
from vit.stress_sets import STRESS_SETS
from vit.tasks.by_class import ClassScores, class_scores
from vit.tasks.calibration import Calibration
from vit.tasks.classify.mistakes import confused_pairs, confusion, worst_mistakes
from vit.tasks.metric import Metric, Scores
from vit.tasks.spec import Arrays, Classes, Objective, Paired, Remark, Robustness, TaskSpec

VAL_ACC = Metric("val_acc", "validation accuracy")
STRESS_ACC = Metric("stress_acc", "accuracy on partly hidden images")
ROBUST_ACC = Metric("robust_acc", "mean accuracy on whole and partly hidden images")
BAL_ACC = Metric("bal_acc", "balanced validation accuracy")
TEST_ACC = Metric("test_acc", "test accuracy")
TEST_BAL_ACC = Metric("test_bal_acc", "balanced test accuracy")

LARGEST_CLASS = "always answering the largest class"
BALANCING = (
    "Every class counts the same, however rare: in training, in the score (the mean of the "
    "classes' recalls) and in the probabilities. --objective clean counts every image the same."
)
IMBALANCED = 4  # times as many images in the largest class as in the smallest
MIRROR_RETAINS = 0.97  # of the accuracy above the baseline, if mirroring keeps labels
CLASS_RETAINS = 0.6  # of each class's hits: few images, so a looser bound


class ClassifySpec(TaskSpec):
    reads = "classify"
    is_calibrated = True
    objectives: ClassVar = {
        "clean": Objective(VAL_ACC, "clean", TEST_ACC, LARGEST_CLASS),
        "robust": Objective(ROBUST_ACC, "robust", TEST_ACC, LARGEST_CLASS),
        "balanced": Objective(
            BAL_ACC, "balanced", TEST_BAL_ACC, "the best fixed answer", BALANCING
        ),
    }
    measures: ClassVar = {
        "clean": Metric("clean", "test accuracy"),
        "stressed": Metric("stressed", "accuracy on partly hidden images"),
        "robust": Metric("robust", "the mean accuracy on whole and partly hidden images"),
        "balanced": Metric("balanced", "balanced test accuracy"),
    }
    robustness = Robustness(VAL_ACC, STRESS_ACC, {name: f"{name}_acc" for name in STRESS_SETS})

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(len(classes))

    def baseline(self, data: Dataset) -> float:
        return float(np.mean(data.labels[data.test] == _largest_class(data)))

    def usual_objective(self, data: Dataset) -> str:
        counts = class_counts(data.labels[data.train], len(data.classes))
        return "balanced" if counts.max() > IMBALANCED * counts.min() else "clean"

    def image_weights(self, labels: np.ndarray, objective: str) -> np.ndarray | None:
        return _balancing_weights(labels) if objective == "balanced" else None

    def columns(
        self,
        images: np.ndarray,
        predictions: np.ndarray,
        classes: Classes,
        calibration: Calibration,
    ) -> Mapping[str, Sequence[str]]:
        return {
            "label": self.labels(predictions, classes, calibration),
            "confidence": [f"{confidence:.4f}" for confidence in predictions.max(1)],
        }

    def labels(
        self, predictions: np.ndarray, classes: Classes, calibration: Calibration
    ) -> list[str]:
        return [classes[label] for label in predictions.argmax(1)]

    def validation_passes(self, objective: str, epochs: int) -> int:
        stressed_epochs = epochs if objective == ROBUST_ACC.name else 1
        return epochs + len(STRESS_SETS) * stressed_epochs + 1  # and once mirrored

    def image_scores(self, stored: Arrays, labels: np.ndarray, objective: str) -> Arrays:
        scores = stored | {"robust": (stored["clean"] + stored["stressed"]) / 2}
        if objective == "balanced":
            scores["balanced"] = _balanced_scores(stored["clean"], labels)
        return scores

    def shown_measures(self, objective: str) -> list[str]:
        return ["balanced"] * (objective == "balanced") + ["clean", "stressed"]

    def test_scores(
        self, evaluation: Arrays, data: Dataset, objective: str, among: Indices
    ) -> Paired:
        labels = evaluation["labels"][among]
        answers = evaluation["predictions"][among], _largest_class(data)
        hits = [(labels == each).astype(float) for each in answers]
        if objective != "balanced":
            return Paired(*hits)
        guessing = np.full(len(labels), 1 / len(np.unique(labels)))
        return Paired(_balanced_scores(hits[0], labels), guessing)

    def errors(self, scores: Scores) -> list[float]:
        return [1 - scores.get(name, 0) for name in ("val_acc", "bal_acc")]

    def tolerates_flips(self, scores: Scores, baseline: float) -> bool:
        """The model never saw a mirrored image. If it reads them as well, they keep labels."""
        learned, retained = scores["val_acc"] - baseline, scores.get("mirror_acc", 0) - baseline
        has_learned = learned > (1 - baseline) / 3
        spares_every_class = scores.get("mirror_min", 0) >= CLASS_RETAINS
        return has_learned and retained >= MIRROR_RETAINS * learned and spares_every_class

    def remarks(self, test: Scores, objective: str) -> list[Remark]:
        plain, balanced = (test.get(each.name) for each in (TEST_ACC, TEST_BAL_ACC))
        remarks = []
        if objective == "balanced":
            remarks.append(
                Remark("accuracy", TEST_ACC.format(plain), "with every image counting the same")
            )
        elif plain and balanced and abs(plain - balanced) > 0.01:
            remarks.append(Remark("balanced", TEST_ACC.format(balanced), "as the classes' mean"))
        if "test_auc" in test:
            remarks.append(Remark("ROC AUC", f"{test['test_auc']:.3f}", "where guessing has 0.5"))
        return remarks

    def by_class(self, evaluation: Arrays, classes: Classes) -> list[ClassScores]:
        labels, predictions = evaluation["labels"], evaluation["predictions"]
        counted = labels, predictions, labels[labels == predictions]
        return class_scores(classes, *(class_counts(each, len(classes)) for each in counted))

    def mistakes(self, evaluation: Arrays) -> Indices:
        wrong = np.flatnonzero(evaluation["labels"] != evaluation["predictions"])
        return wrong[np.argsort(-evaluation["confidence"][wrong], kind="stable")]

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        return {
            "matrix": confusion(evaluation["labels"], evaluation["predictions"], classes),
            "mistakes": worst_mistakes(evaluation, classes),
            "pairs": confused_pairs(evaluation, self.mistakes(evaluation), classes),
        }


SPEC = ClassifySpec()


def _largest_class(data: Dataset) -> int:
    return int(np.bincount(data.labels[data.train]).argmax())


def _balancing_weights(labels: np.ndarray) -> np.ndarray:
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def _balanced_scores(hits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The balanced accuracy, plus each image's influence on it."""
    weights = _balancing_weights(labels)
    recall = np.bincount(labels, hits)[labels] / np.bincount(labels)[labels]
    return np.mean(weights * hits) + weights * (hits - recall)
