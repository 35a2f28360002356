"""Where a classifier goes wrong on the test images."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vit.data.dataset import Indices
from vit.tasks.spec import Arrays, Classes

MOST_CLASSES = 20  # in the confusion matrix


@dataclass(frozen=True)
class Mistake:
    place: int  # in the test split
    image: np.ndarray
    label: str
    prediction: str
    confidence: float


@dataclass(frozen=True)
class ConfusedPair:
    label: str
    prediction: str
    places: list[int]


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: list[list[int]]  # true class by prediction; a last column holds the classes left out
    is_partial: bool


def confusion(labels: np.ndarray, predictions: np.ndarray, classes: Classes) -> Confusion:
    """Of many classes, those of the most confused pairs."""
    from scipy.sparse import coo_array  # scikit-learn's is this, but takes a second to import

    matrix = coo_array((np.ones_like(labels), (labels, predictions)), (len(classes),) * 2)
    matrix.sum_duplicates()
    pairs = np.stack(matrix.coords, axis=1)[np.argsort(-matrix.data, kind="stable")]
    confused = pairs[pairs[:, 0] != pairs[:, 1]].ravel().tolist()
    shown = sorted([*dict.fromkeys([*confused, *range(len(classes))])][:MOST_CLASSES])
    rows = matrix.tocsr()[shown].toarray()
    counts = rows[:, shown]
    if is_partial := len(shown) < len(classes):
        counts = np.column_stack([counts, rows.sum(1) - counts.sum(1)])
    return Confusion([classes[index] for index in shown], counts.tolist(), is_partial)


def worst_mistakes(evaluation: Arrays, classes: Classes) -> list[Mistake]:
    return [
        Mistake(
            int(index),
            image,
            classes[evaluation["labels"][index]],
            classes[evaluation["predictions"][index]],
            float(evaluation["confidence"][index]),
        )
        for index, image in zip(evaluation["worst"], evaluation["worst_images"], strict=True)
    ]


def confused_pairs(evaluation: Arrays, mistakes: Indices, classes: Classes) -> list[ConfusedPair]:
    """The most common first."""
    places = defaultdict(list)
    for place in mistakes.tolist():
        places[evaluation["labels"][place], evaluation["predictions"][place]].append(place)
    pairs = (ConfusedPair(classes[a], classes[b], each) for (a, b), each in places.items())
    return sorted(pairs, key=lambda pair: -len(pair.places))
