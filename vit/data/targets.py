"""From the labels that formats hold to what a model learns: classes, tags or numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vit.data import labels as naming
from vit.data.dataset import Indices
from vit.data.label_kinds import as_number, infer_task, is_list, separator_of, tags_of
from vit.data.labels import UNLABELLED
from vit.data.source import Label, LabelTask, Part, Source, Split, some
from vit.errors import InputError

MOST_BINS, IMAGES_A_BIN = 10, 50  # of numbers, to split them evenly
MOST_TAGS = 10_000
DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


@dataclass(frozen=True)
class Targets:
    """The fields are those of `Dataset`. An image without a label has the stratum UNLABELLED."""

    task: LabelTask
    classes: list[str]
    labels: np.ndarray
    strata: Indices

    def check(self, origin: str, usable: np.ndarray, splits: Indices) -> None:
        """That the usable images give a model something to learn."""
        trained = self.labels[usable & (splits == Split.TRAIN)]
        if self.task == "classify":
            naming.check_classes(origin, self.classes, self.labels[usable], splits[usable])
        elif not len(trained):
            raise InputError(f"{origin} has no images to train on. Add a `train` split.")
        elif self.task != "denoise" and (trained == trained[0]).all():
            raise InputError(f"All training images of {origin} have the same label. Add others.")


def read_targets(source: Source, parts: Sequence[Part], splits: Indices) -> Targets:
    task, first, notes = source.options.task, parts[0], source.notes
    given, known = [label for part in parts for label in part.labels], source.options.model_classes
    if task == "denoise":
        return Targets(task, [], np.zeros_like(splits), np.zeros_like(splits))
    if task is None:
        task = infer_task(first.origin, first.heading, given) if first.heading else "classify"
        given = _parsed_lists(given) if first.heading else given
        if task != "classify":
            notes.append(f"The labels make this --task {task}.")
    elif known and not any(map(is_list, known)):
        given = _parsed_lists(given)

    if task == "regress":
        targets = _numbers(first.origin, given)
    elif task == "multilabel":
        targets = _tags(parts, given, known, notes)
    else:
        classes, labels = naming.number_classes(parts, _single(given, notes), splits, notes)
        targets = Targets(task, classes, labels, labels)
    for split in Split:
        if count := np.sum((targets.strata == UNLABELLED) & (splits == split)):
            notes.append(f"Left out {count:,} {split.name.lower()} images that have no label.")
    return targets


def _parsed_lists(given: list[Label]) -> list[Label]:
    if not all(is_list(label) for label in given if isinstance(label, str)):
        return given
    return [None if label is None else tags_of(label, None) for label in given]


def _single(given: list[Label], notes: list[str]) -> list[str | None]:
    if several := sum(isinstance(label, tuple) and len(label) > 1 for label in given):
        notes.append(f"{several:,} images have several classes, and count as having no label.")
    return [
        (label[0] if len(label) == 1 else None) if isinstance(label, tuple) else label
        for label in given
    ]


def _numbers(origin: str, given: list[Label]) -> Targets:
    texts = {label for label in given if label is not None}
    with_comma = [each for each in texts if isinstance(each, str) and DECIMAL_COMMA.fullmatch(each)]
    is_decimal = any(each[-4:-3] != "," for each in with_comma)  # 1,200 alone may be thousands
    numbers: dict[Label, float | None] = {
        text: as_number(text.replace(",", ".") if is_decimal else text)
        for text in texts
        if isinstance(text, str)
    }
    if odd := sorted(repr(text) for text in texts if numbers.get(text) is None):
        raise InputError(
            f"{origin} has labels that are not plain numbers: {some(odd)}. Write them like 1200.5, "
            "with no unit, or leave the cell empty."
        )
    labels = np.array([numbers.get(label, np.nan) for label in given], np.float32)
    known = labels[~np.isnan(labels)]
    bins = min(len(known) // IMAGES_A_BIN, MOST_BINS)
    edges = np.quantile(known, np.arange(1, bins) / bins) if bins > 1 else known[:0]
    strata = np.where(np.isnan(labels), UNLABELLED, np.searchsorted(edges, labels))
    return Targets("regress", [], labels, strata)


def _tags(
    parts: Sequence[Part], given: list[Label], known: Sequence[str], notes: list[str]
) -> Targets:
    origin = parts[0].origin
    distinct = [label for label in dict.fromkeys(given) if label is not None]
    separator = separator_of([x for x in distinct if isinstance(x, str) and x not in known])
    tags = {label: [*map(naming.canonical, tags_of(label, separator))] for label in distinct}
    classes = naming.in_order(set().union(*tags.values()), naming.declared_classes(parts), notes)
    if not 0 < len(classes) <= MOST_TAGS:
        raise InputError(f"{origin} has {len(classes):,} tags. Give 1 to {MOST_TAGS:,}.")
    naming.refuse_twins(origin, classes)

    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.zeros((len(given), len(classes)), np.uint8)
    for row, label in zip(labels, given, strict=True):
        if label is not None:
            row[[numbers[tag] for tag in tags[label]]] = 1
    # An image goes by its rarest tag, so that rare tags reach every split.
    rarest_first = np.argsort(labels.sum(0), kind="stable")
    strata = np.where(labels.any(1), rarest_first[labels[:, rarest_first].argmax(1)], len(classes))
    strata[[label is None for label in given]] = UNLABELLED
    return Targets("multilabel", classes, labels, strata)
