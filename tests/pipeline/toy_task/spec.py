from typing import ClassVar

import numpy as np

from vit.shapes import Head
from vit.tasks.metric import error_metric
from vit.tasks.spec import Objective, TaskSpec

VAL = error_metric("val_mae", "validation distance")
TEST = error_metric("test_mae", "test distance")


class ToySpec(TaskSpec):
    reads = "classify"
    objectives: ClassVar = dict.fromkeys(
        ("clean", "own"), Objective(VAL, "mae", TEST, "the median")
    )
    measures: ClassVar = {"mae": error_metric("mae", "test distance")}
    validation_loss = "val_mae"

    def head(self, shape, classes):
        return Head(1)

    def baseline(self, data):
        return float(np.abs(data.labels[data.test] - np.median(data.labels[data.train])).mean())

    def image_scores(self, stored, labels, objective):
        return {"mae": np.abs(stored["residual"])}

    def columns(self, images, predictions, classes, calibration):
        return {"number": [f"{number:.4f}" for number in predictions[:, 0]]}


SPEC = ToySpec()
