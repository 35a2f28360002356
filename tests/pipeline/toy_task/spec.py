from typing import ClassVar

import numpy as np

from vit.shapes import Head
from vit.tasks.metric import Metric
from vit.tasks.spec import Objective, TaskSpec


def error(name, title):
    return Metric(name, title, is_share=False, higher_is_better=False)


class ToySpec(TaskSpec):
    needs_labels = True
    objectives: ClassVar = dict.fromkeys(
        ("clean", "own"), Objective(error("val_mae", "validation distance"), "mae")
    )
    test_metric = error("test_mae", "test distance")
    measures: ClassVar = {"mae": error("mae", "test distance")}
    validation_loss = "val_mae"

    def head(self, shape, classes):
        return Head(1)

    def baseline(self, data):
        return float(np.abs(data.labels[data.test] - np.median(data.labels[data.train])).mean())

    def image_scores(self, stored):
        return {"mae": np.abs(stored["residual"])}

    def columns(self, images, predictions, classes):
        return {"number": [f"{number:.4f}" for number in predictions[:, 0]]}


SPEC = ToySpec()
