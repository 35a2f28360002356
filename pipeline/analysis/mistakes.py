"""Where a classifier goes wrong on the test images."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pipeline.analysis.pictures import png

MOST_CLASSES = 20  # in the confusion matrix


@dataclass(frozen=True)
class Mistake:
    image: str
    label: str
    guess: str
    confidence: float


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: list[list[int]]  # true class by guess; a last column holds the classes left out
    is_partial: bool


def confusion(exam: dict[str, np.ndarray], classes: tuple[str, ...]) -> Confusion:
    """Of many classes, those of the most confused pairs."""
    pairs = Counter(zip(exam["labels"].tolist(), exam["guesses"].tolist(), strict=True))
    confused = [each for pair, _ in pairs.most_common() if pair[0] != pair[1] for each in pair]
    shown = sorted([*dict.fromkeys([*confused, *range(len(classes))])][:MOST_CLASSES])
    counts = [[pairs[label, guess] for guess in shown] for label in shown]
    if is_partial := len(shown) < len(classes):
        totals = np.bincount(exam["labels"], minlength=len(classes))[shown].tolist()
        counts = [[*row, total - sum(row)] for row, total in zip(counts, totals, strict=True)]
    return Confusion([classes[index] for index in shown], counts, is_partial)


def worst_mistakes(exam: dict[str, np.ndarray], classes: tuple[str, ...]) -> list[Mistake]:
    return [
        Mistake(
            png(image),
            classes[exam["labels"][place]],
            classes[exam["guesses"][place]],
            float(exam["confidence"][place]),
        )
        for place, image in zip(exam["worst"], exam["worst_images"], strict=True)
    ]
