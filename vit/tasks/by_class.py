"""How well each class or tag is found."""

from collections.abc import Sequence

import numpy as np

from vit.params import Settings


class ClassScores(Settings):
    name: str
    images: int  # that have it
    recall: float | None  # None without such an image
    precision: float | None  # None if it is never predicted


def class_scores(
    classes: Sequence[str], true: np.ndarray, predicted: np.ndarray, both: np.ndarray
) -> list[ClassScores]:
    """From three counts of images for each class."""
    return [
        ClassScores(
            name=name,
            images=images,
            recall=hits / images if images else None,
            precision=hits / answers if answers else None,
        )
        for name, images, answers, hits in zip(classes, true, predicted, both, strict=True)
    ]
