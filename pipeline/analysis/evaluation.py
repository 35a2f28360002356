"""How finished searches do on new images, each alone and against the first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pipeline.analysis.intervals import CONFIDENCE
from pipeline.analysis.standing import sample_of, standing_of
from pipeline.record.plan import Plan
from pipeline.record.record import Record
from pipeline.record.summary import Standing
from pipeline.wording import printable
from vit.data import Dataset
from vit.data.source import some
from vit.params import Settings
from vit.tasks.by_class import ClassScores
from vit.tasks.metric import Scores
from vit.tasks.spec import Arrays, Remark

LARGE_SHARE = 0.8
ONE_SIDED = "Most or all of these images have one class, so read each class's recall and precision."
LEAST_MOVE = 0.02  # of a class's share; a smaller one hardly changes a score


class Scored(NamedTuple):
    record: Record
    data: Dataset
    scores: Scores
    arrays: Arrays


class Mistake(Settings):
    path: str
    label: str
    predicted: str
    confidence: float | None


class Shift(Settings):
    """In a class's share of the images, from the search's test split to these."""

    name: str
    before: float
    now: float


class ModelEvaluation(Settings):
    search: str
    standing: Standing
    scores: Scores
    remarks: list[Remark]
    classes: list[ClassScores]
    shifts: list[Shift]
    mistakes: list[Mistake]  # the worst first


class Comparison(Settings):
    """Of one search's score with the first's, on the same images, with its 95% interval."""

    search: str
    difference: float
    low: float
    high: float
    sentence: str


class Evaluation(Settings):
    data: str
    images: int
    seen: int  # further ones, which were left out since a search has learned from them
    notes: list[str]
    models: list[ModelEvaluation]
    comparisons: list[Comparison]

    def __repr__(self) -> str:
        """A notebook shows this, so it is short."""
        lines = list(self.notes)
        for model in self.models:
            lines += [f"{model.search}:", *model.standing.sentences, *about_shifts(model)]
        return "\n".join([*lines, *(each.sentence for each in self.comparisons)])

    __str__ = __repr__


def evaluate_model(scored: Scored, leaks: np.ndarray, objective: str) -> ModelEvaluation:
    record, data, scores, arrays = scored
    plan = record.plan.replace(objective=objective)
    classes = plan.task.by_class(arrays, data.classes)
    largest = max((each.images for each in classes), default=0) / len(data.test)
    standing = standing_of(plan, data, arrays, leaks, ONE_SIDED if largest > LARGE_SHARE else None)
    assert standing
    return ModelEvaluation(
        search=printable(str(record.folder.shown)),
        standing=standing,
        scores=scores,
        remarks=plan.task.remarks(scores, objective),
        classes=classes,
        shifts=list(_shifts(record, classes, len(data.test))),
        mistakes=_mistakes(plan, data, arrays),
    )


def compare(first: Scored, other: Scored) -> Comparison:
    plan, everything = first.record.plan, np.arange(len(first.data.test))
    metric, (name, first_name) = plan.aim.test_metric, (_name(each) for each in (other, first))
    ours, theirs = (
        plan.task.test_scores(each.arrays, each.data, plan.objective, everything)
        for each in (other, first)
    )
    assert ours and theirs
    differences = ours.model - theirs.model
    difference = float(differences.mean())
    margin = sample_of(plan, first.data, first.data.test).margin(differences, metric.is_share)
    low, high = difference - margin, difference + margin

    def signed(value: float) -> str:
        return (
            f"{100 * value:+.1f}" if metric.is_share else "+" * (value > 0) + metric.format(value)
        )

    finding = "is better than" if metric.signed(difference) > 0 else "is worse than"
    sentence = (
        f"{name} {finding if abs(difference) > margin else 'cannot be told from'} {first_name}: "
        f"{signed(difference)}{' points' * metric.is_share} of {metric.title} "
        f"({CONFIDENCE:.0%} interval {signed(low)} to {signed(high)})."
    )
    return Comparison(search=name, difference=difference, low=low, high=high, sentence=sentence)


def about_shifts(model: ModelEvaluation) -> Iterator[str]:
    if moved := [f"{each.name} from {each.before:.1%} to {each.now:.1%}" for each in model.shifts]:
        yield (
            f"The classes' shares have moved since the search: {some(moved, '; ')}. So set the "
            "score against this baseline, and each class's recall against the search's."
        )


def _name(scored: Scored) -> str:
    return printable(str(scored.record.folder.shown))


def _shifts(record: Record, classes: list[ClassScores], images: int) -> Iterator[Shift]:
    """Those beyond chance, with the number of classes allowed for."""
    plan, model = record.plan, record.result()
    if not (classes and model and (tested := record.evaluation(model))):
        return
    limit = ndtri(1 - (1 - CONFIDENCE) / (2 * len(classes)))
    for old, new in zip(plan.task.by_class(tested, plan.data.classes), classes, strict=True):
        tested_images = len(tested["labels"])
        before, now = old.images / tested_images, new.images / images
        pooled = (old.images + new.images) / (tested_images + images)
        spread = np.sqrt(pooled * (1 - pooled) * (1 / tested_images + 1 / images))
        if abs(now - before) > max(limit * spread, LEAST_MOVE):
            yield Shift(name=new.name, before=before, now=now)


def _mistakes(plan: Plan, data: Dataset, arrays: Arrays) -> list[Mistake]:
    if not len(places := plan.task.mistakes(arrays)):
        return []
    rows = data.test[places]
    labels, predicted = map(data.label_texts, (data.labels[rows], arrays["predictions"][places]))
    confidence = arrays["confidence"][places] if "confidence" in arrays else [None] * len(rows)
    return [
        Mistake(path=printable(data.names[row]), label=label, predicted=other, confidence=sure)
        for row, label, other, sure in zip(rows, labels, predicted, confidence, strict=True)
    ]
