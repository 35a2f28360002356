from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from vit.data import Dataset
from vit.data.dataset import Indices
from vit.shapes import Head, Shape
from vit.tasks.calibration import Calibration
from vit.tasks.metric import Scores, error_metric
from vit.tasks.spec import Arrays, Classes, Objective, Paired, Remark, TaskSpec

VAL_MAE = error_metric("val_mae", "validation error (MAE)")
TEST_MAE = error_metric("test_mae", "test error (MAE)")
MOST_POINTS = 2_000  # in the report's chart


class RegressSpec(TaskSpec):
    reads = "regress"
    is_calibrated = needs_float32 = True
    objectives: ClassVar = {
        "clean": Objective(VAL_MAE, "mae", TEST_MAE, "always answering the median")
    }
    measures: ClassVar = {"mae": error_metric("mae", "test error")}

    def head(self, shape: Shape, classes: Classes) -> Head:
        return Head(1)

    def baseline(self, data: Dataset) -> float:
        return float(_errors_of_the_median(data).mean())

    def starting_calibration(self, data: Dataset) -> Calibration:
        """The raw output is in standard units, so one recipe serves grams and dollars."""
        labels = data.labels[data.train].astype(float)
        return Calibration(scale=labels.std() or 1, shift=(labels.mean(),))

    def columns(
        self,
        images: np.ndarray,
        predictions: np.ndarray,
        classes: Classes,
        calibration: Calibration,
    ) -> Mapping[str, Sequence[str]]:
        return {"predicted": [f"{number:.7g}" for number in predictions[:, 0]]}

    def test_scores(
        self, evaluation: Arrays, data: Dataset, objective: str, among: Indices
    ) -> Paired:
        errors = np.abs(evaluation["predictions"].astype(float) - evaluation["labels"])
        return Paired(errors[among], _errors_of_the_median(data)[among])

    def remarks(self, test: Scores, objective: str) -> list[Remark]:
        remarks = [
            Remark("RMSE", TEST_MAE.format(test["test_rmse"]), "with large errors counting more")
        ]
        if "test_r2" in test:
            remarks.append(Remark("R2", f"{test['test_r2']:.3f}", "of the variance is explained"))
        return remarks

    def mistakes(self, evaluation: Arrays) -> Indices:
        return np.argsort(-np.abs(evaluation["predictions"] - evaluation["labels"]), kind="stable")

    def exhibits(self, evaluation: Arrays, classes: Classes) -> dict[str, Any]:
        pairs = np.stack([evaluation["labels"], evaluation["predictions"]], axis=1).astype(float)
        low, high, worst = pairs.min(), pairs.max(), evaluation["worst"]
        return {
            "low": low,
            "high": high,
            "points": (100 * (pairs[:MOST_POINTS] - low) / (high - low or 1)).round(1).tolist(),
            "worst": zip(worst, evaluation["worst_images"], pairs[worst], strict=True),
        }


SPEC = RegressSpec()


def _errors_of_the_median(data: Dataset) -> np.ndarray:
    return np.abs(data.labels[data.test].astype(float) - np.median(data.labels[data.train]))
