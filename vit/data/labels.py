"""From the labels that formats hold to one numbering of the classes for all splits."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from vit.data.dataset import Indices
from vit.data.source import Part, Split, some
from vit.errors import InputError

UNLABELLED = -1


def label_names(
    values: Iterable[object], origin: str, classes: Sequence[str] = ()
) -> list[str | None]:
    """Class names for a column of text or whole numbers. Numbers index `classes`, if given."""

    def name(value: object) -> str | None:
        if value is None or value != value:  # NaN is how pandas spells a missing number
            return None
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, str | bool):
            return str(value).strip() or None
        if not isinstance(value, int | float) or value % 1:
            raise InputError(
                f"{origin} has the label {value!r}, which is not a class. "
                "Give each image one label: a name or a whole number."
            )
        if not classes:
            return str(int(value))
        if not UNLABELLED <= value < len(classes):
            raise InputError(
                f"{origin} has the label {value}, but names only classes 0 to {len(classes) - 1}. "
                "Correct the label or the list of names."
            )
        return None if value == UNLABELLED else classes[int(value)]

    return [name(value) for value in values]


def number_classes(
    parts: Sequence[Part], splits: Indices, notes: list[str]
) -> tuple[list[str], Indices]:
    """The classes, and each image's class (or UNLABELLED), through all the parts."""
    names = [name and _canonical(name) for part in parts for name in part.labels]
    declared = list(dict.fromkeys(_canonical(name) for part in parts for name in part.classes))

    present = {name for name in names if name}
    if "-1" in present and "-1" not in declared:
        if any(
            name == "-1" and split == Split.TRAIN for name, split in zip(names, splits, strict=True)
        ):
            raise InputError(
                f"{parts[0].origin}: some training images have the label -1, which could be a "
                "class or mean that there is none. Renumber that class, or remove those images."
            )
        present.remove("-1")

    classes = [name for name in declared if name in present]
    classes += sorted(present.difference(declared), key=_numbers_first)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers.get(name, UNLABELLED) for name in names], np.int64)

    if empty := [name for name in declared if name not in present]:
        notes.append(f"Classes without images were left out: {some(empty)}.")
    for split in Split:
        if count := np.sum((labels == UNLABELLED) & (splits == split)):
            notes.append(f"Left out {count:,} {split.name.lower()} images that have no label.")
    return classes, labels


def check_classes(origin: str, classes: Sequence[str], labels: Indices, splits: Indices) -> None:
    trained = np.unique(labels[splits == Split.TRAIN])
    if len(trained) < 2:
        found = f"only the class {classes[trained[0]]!r}" if len(trained) else "no labelled images"
        raise InputError(
            f"{origin} has {found} to train on. "
            "Point --data at training images of at least two classes."
        )
    if untrained := [repr(name) for n, name in enumerate(classes) if n not in trained]:
        raise InputError(
            f"{origin} has no usable training images of the class {some(untrained)}. Add some, "
            "spell the class alike in every split, or remove it."
        )


def _canonical(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS spells accents in file names differently


def _numbers_first(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name
