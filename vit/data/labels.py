"""From the labels that formats hold to one numbering of the classes for all splits."""

import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from vit.data.dataset import Indices
from vit.data.source import Label, Part, Split, some
from vit.errors import InputError

UNLABELLED = -1


def label_names(values: Iterable[object], origin: str, classes: Sequence[str] = ()) -> list[Label]:
    """The text of a column of words, numbers, or lists of them. Numbers index any `classes`."""

    def label(value: object) -> Label:
        return tuple(filter(None, map(name, value))) if isinstance(value, list) else name(value)

    def name(value: object) -> str | None:
        if value is None or value != value:  # NaN is how pandas spells a missing number
            return None
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, str | bool):
            return str(value).strip() or None
        if not isinstance(value, int | float | Decimal):
            raise InputError(
                f"{origin} has the label {value!r}. Give each image a name, a number or a list."
            )
        if not classes:
            return str(value) if value % 1 else str(int(value))
        if value % 1 or not UNLABELLED <= value < len(classes):
            raise InputError(
                f"{origin} has the label {value}, but names only classes 0 to {len(classes) - 1}. "
                "Correct the label or the list of names."
            )
        return None if value == UNLABELLED else classes[int(value)]

    return [label(value) for value in values]


def number_classes(
    parts: Sequence[Part], given: Sequence[str | None], splits: Indices, notes: list[str]
) -> tuple[list[str], Indices]:
    """The classes, and each image's class (or UNLABELLED), through all the parts."""
    names = [name and canonical(name) for name in given]
    declared = declared_classes(parts)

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

    classes = in_order(present, declared, notes)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    return classes, np.array([numbers.get(name, UNLABELLED) for name in names], np.int64)


def declared_classes(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(canonical(name) for part in parts for name in part.classes))


def in_order(present: set[str], declared: list[str], notes: list[str]) -> list[str]:
    if empty := [name for name in declared if name not in present]:
        notes.append(f"Classes without images were left out: {some(empty)}.")
    classes = [name for name in declared if name in present]
    return classes + sorted(present.difference(declared), key=_numbers_first)


def refuse_twins(origin: str, labels: Iterable[str]) -> None:
    """Such as `cat` and `Cat`, which are likely a slip."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        # Single letters are exempt: `a` and `A` are classes in sets of handwriting.
        if len(label) > 1 and (twin := spellings.setdefault(plain, label)) != label:
            raise InputError(
                f"{origin} has the labels {twin!r} and {label!r}. Spell them alike if they are "
                "one class, and more differently if they are two."
            )


def check_classes(origin: str, classes: Sequence[str], labels: Indices, splits: Indices) -> None:
    trained = np.unique(labels[splits == Split.TRAIN])
    if len(trained) < 2:
        found = (
            f"only the class {classes[int(trained[0])]!r}" if len(trained) else "no labelled images"
        )
        raise InputError(
            f"{origin} has {found} to train on. "
            "Point --data at training images of at least two classes."
        )
    if untrained := [repr(name) for n, name in enumerate(classes) if n not in trained]:
        raise InputError(
            f"{origin} has no usable training images of the class {some(untrained)}. Add some, "
            "spell the class alike in every split, or remove it."
        )


def canonical(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS spells accents in file names differently


def _numbers_first(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name
