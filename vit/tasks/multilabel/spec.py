from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from vit.data import Dataset
from vit.data.dataset import Indices, join_tags
from vit.shapes import Head, Shape
from vit.tasks.by_class import ClassScores, class_scores
from vit.tasks.calibration import Calibration
from vit.tasks.metric import Metric, Scores
from vit.tasks.spec import Arrays, Classes, Objective, Paired, Remark, TaskSpec

VAL_MAP = Metric("val_map", "validation mAP")
TEST_MAP = Metric("test_map", "test mAP")


class MultilabelSpec(TaskSpec):
    reads = "multilabel"
    is_calibrated = True
    objectives: ClassVar = {"clean": Objective(VAL_MAP, "map", TEST_MAP, "guessing")}
    measures: ClassVar = {"map": Metric("map", "test mAP")}

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(len(classes))

    def baseline(self, data: Dataset) -> float:
        return _map_of_guessing(data.labels[data.test])

    def columns(
        self,
        images: np.ndarray,
        predictions: np.ndarray,
        classes: Classes,
        calibration: Calibration,
    ) -> Mapping[str, Sequence[str]]:
        given = _given_tags(predictions, calibration)
        confidence = np.where(given, predictions, 1 - predictions).min(1)
        return {
            "label": [join_tags(row, classes) for row in given],
            "confidence": [f"{each:.4f}" for each in confidence],
        }

    def labels(
        self, predictions: np.ndarray, classes: Classes, calibration: Calibration
    ) -> list[list[str]]:
        return [list(compress(classes, row)) for row in _given_tags(predictions, calibration)]

    def image_scores(self, stored: Arrays, labels: np.ndarray, objective: str) -> Arrays:
        return {"map": map_scores(stored["logits"], labels)}

    def test_scores(
        self, evaluation: Arrays, data: Dataset, objective: str, among: Indices
    ) -> Paired:
        labels = evaluation["labels"][among]
        guessing = np.full(len(among), _map_of_guessing(labels))
        return Paired(map_scores(evaluation["logits"][among], labels), guessing)

    def remarks(self, test: Scores, objective: str) -> list[Remark]:
        return [
            Remark("macro F1", TEST_MAP.format(test["test_macro_f1"]), "as the mean of the tags"),
            Remark("micro F1", TEST_MAP.format(test["test_micro_f1"]), "of all tags together"),
        ]

    def by_class(self, evaluation: Arrays, classes: Classes) -> list[ClassScores]:
        labels, predictions = evaluation["labels"], evaluation["predictions"]
        counted = labels, predictions, labels & predictions
        return class_scores(classes, *(each.sum(0) for each in counted))

    def mistakes(self, evaluation: Arrays) -> Indices:
        wrong_tags = (evaluation["labels"] != evaluation["predictions"]).sum(1)
        return np.argsort(-wrong_tags, kind="stable")[: np.count_nonzero(wrong_tags)]

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        labels, given = (
            evaluation[name][evaluation["worst"]] for name in ("labels", "predictions")
        )
        missed = [join_tags(row, classes) for row in labels > given]
        added = [join_tags(row, classes) for row in labels < given]
        worst = zip(evaluation["worst"], evaluation["worst_images"], missed, added, strict=True)
        return {"worst": list(worst)}


SPEC = MultilabelSpec()


def map_scores(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean average precision of the tags that occur, plus each image's influence on it."""
    scores, tags = np.zeros(len(labels)), np.flatnonzero(labels.any(0))
    ranks = np.arange(1, len(labels) + 1)
    for tag in tags:
        order = np.argsort(-logits[:, tag], kind="stable")
        hits = labels[order, tag].astype(float)
        precision = hits.cumsum() / ranks
        average = precision @ hits / hits.sum()
        # An image adds its own precision, and moves that of every hit from its rank down.
        own = hits * (precision - average)
        others = hits * _from_here(hits / ranks) - _from_here(hits * precision / ranks)
        scores[order] += average + len(labels) * (own + others) / hits.sum()
    return scores / max(len(tags), 1)


def _given_tags(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
    return probabilities >= (calibration.thresholds or 0.5)


def _from_here(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]


def _map_of_guessing(labels: np.ndarray) -> float:
    """Expected of a random order. On few images, that is well above a tag's share of them."""
    images, positives = len(labels), labels.sum(0, dtype=int)[labels.any(0)]
    harmonic = np.sum(1 / np.arange(1, images + 1))
    each = ((positives - 1) / max(images - 1, 1) * (images - harmonic) + harmonic) / images
    return float(each.mean()) if len(each) else 0.0
