from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from vit.data import Dataset
from vit.shapes import Head, Normalisation, Shape
from vit.tasks.metric import Metric, Scores
from vit.tasks.spec import Classes, Objective, Remark, TaskSpec

NOISE = 0.5  # its spread, on images in [-1, 1]


def _error(name: str, title: str) -> Metric:
    return Metric(name, title, is_share=False, higher_is_better=False)


class DenoiseSpec(TaskSpec):
    needs_labels = False
    objectives: ClassVar = {"clean": Objective(_error("val_mse", "validation error (MSE)"), "mse")}
    test_metric = _error("test_mse", "test error (MSE)")
    measures: ClassVar = {"mse": _error("mse", "test error")}
    validation_loss = "val_mse"
    normalisation = Normalisation((0.5,), (0.5,))  # to [-1, 1]

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(shape[2], dense=True)

    def baseline(self, data: Dataset) -> float:
        return NOISE**2

    def columns(
        self, images: np.ndarray, predictions: np.ndarray, classes: Classes
    ) -> Mapping[str, np.ndarray]:
        return {"noisy": images, "cleaned": predictions}

    def prediction_type(self, shape: Shape, classes: Classes) -> tuple[str, tuple[int, ...]]:
        return "uint8", shape

    def remarks(self, test: Scores, baseline: float, classes: Classes) -> list[Remark]:
        return [Remark("noisy", self.test_metric.format(baseline), "is the error of doing nothing")]


SPEC = DenoiseSpec()
