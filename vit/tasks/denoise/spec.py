from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from vit.data import Dataset
from vit.shapes import Head, Normalisation, Shape
from vit.tasks.calibration import Calibration
from vit.tasks.metric import error_metric
from vit.tasks.spec import Classes, Objective, TaskSpec

NOISE = 0.5  # its spread, on images in [-1, 1]
VAL_MSE = error_metric("val_mse", "validation error (MSE)")
TEST_MSE = error_metric("test_mse", "test error (MSE)")


class DenoiseSpec(TaskSpec):
    reads = "denoise"
    objectives: ClassVar = {"clean": Objective(VAL_MSE, "mse", TEST_MSE, "doing nothing")}
    measures: ClassVar = {"mse": error_metric("mse", "test error")}
    validation_loss = "val_mse"
    normalisation = Normalisation((0.5,), (0.5,))  # to [-1, 1]

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(shape[2], dense=True)

    def baseline(self, data: Dataset) -> float:
        return NOISE**2

    def columns(
        self,
        images: np.ndarray,
        predictions: np.ndarray,
        classes: Classes,
        calibration: Calibration,
    ) -> Mapping[str, np.ndarray]:
        return {"noisy": images, "cleaned": predictions}

    def prediction_type(self, shape: Shape, classes: Classes) -> tuple[str, tuple[int, ...]]:
        return "uint8", shape


SPEC = DenoiseSpec()
