"""Cut the splits that a source lacks, and thin them out for --limit.

Images are drawn in the order of a hash of their content. That is as good as a
seeded shuffle, and gives the same splits whatever the files are called.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from vit.data.dataset import Indices
from vit.data.source import Split, some
from vit.errors import InputError

# How a part of a held-out split is drawn. Its first images hold too many of the rare classes.
Sampling = Literal["proportional", "first"]


def make_splits(
    origin: str, rows: np.ndarray, classes: Sequence[str], notes: list[str]
) -> tuple[Indices, Indices, Indices]:
    """The rows for training, validation and test, each in `stratified` order."""
    labels, splits = rows["label"], rows["split"].copy()
    by_hash = np.argsort(rows["content_hash"], kind="stable")
    _, first, inverse = np.unique(
        rows["pixel_hash"][by_hash], return_index=True, return_inverse=True
    )
    original = np.empty_like(by_hash)  # for each row, the one that stands for all its duplicates
    original[by_hash] = by_hash[first][inverse]

    # Copies that disagree stay where they are: holding them out would leak, or be unanswerable.
    shared = np.isin(original, original[splits != splits[original]])
    disputed = np.isin(original, original[labels != labels[original]])
    free = np.unique(original[(splits == Split.TRAIN) & ~shared & ~disputed])
    notes += _duplicate_notes(original, shared, disputed)

    for split, count in held_out_sizes(len(free)).items():
        if split in splits:
            continue
        order = stratified(rows, free)
        _, last = np.unique(labels[order][::-1], return_index=True)
        spare = np.delete(order, len(order) - 1 - last)  # every class keeps one to train on
        if not len(spare):
            raise InputError(
                f"{origin} has too few distinct images to cut a {split.name.lower()} split. "
                f"Give {'each class' if classes else 'it'} at least 3."
            )
        taken = spare[: max(count, len(np.unique(labels[spare])))]
        splits[np.isin(original, taken)] = split
        free = np.setdiff1d(free, taken)

    for split in (Split.VAL, Split.TEST):
        absent = np.setdiff1d(labels, labels[splits == split])
        if len(absent):
            names = some(classes[label] for label in absent)
            notes.append(f"The {split.name.lower()} split has no image of these classes: {names}.")
    train, val, test = (stratified(rows, np.flatnonzero(splits == split)) for split in Split)
    return train, val, test


def held_out_sizes(available: int) -> dict[Split, int]:
    tenth, fifth = round(available / 10), round(available / 5)
    # Under about 300 images, validation scores are too noisy to rank trials by.
    return {Split.TEST: min(fifth, 10_000), Split.VAL: min(max(tenth, min(fifth, 300)), 5_000)}


def stratified(rows: np.ndarray, chosen: Indices) -> Indices:
    """`chosen` in an order that opens with one of each class, then keeps the classes' shares."""
    chosen = chosen[np.lexsort((rows["content_hash"][chosen], rows["label"][chosen]))]
    labels = rows["label"][chosen]
    rank = np.arange(len(chosen)) - np.searchsorted(labels, labels)  # within its class
    turn = np.where(rank == 0, 0, (rank + 0.5) / np.bincount(labels)[labels])
    return chosen[np.argsort(turn, kind="stable")]


def sample(rows: Indices, labels: Indices, size: int | None, sampling: Sampling) -> Indices:
    """`size` of `rows`, in their order. In proportion, no class is off its share by an image."""
    if size is None or size >= len(rows) or sampling == "first":
        return rows[:size]
    by_class = np.argsort(labels[rows], kind="stable")
    evenly_spaced = (2 * np.arange(size) + 1) * len(rows) // (2 * size)
    return rows[np.sort(by_class[evenly_spaced])]


def _duplicate_notes(original: Indices, shared: np.ndarray, disputed: np.ndarray) -> list[str]:
    counts = {
        "Exact copies of another image: {:,}. No split cut here separates them.": (
            len(original) - len(np.unique(original))
        ),
        "Images that are in more than one of the data's own splits, which inflates scores: {:,}.": (
            len(np.unique(original[shared]))
        ),
        "Images that appear under more than one label: {:,}.": len(np.unique(original[disputed])),
    }
    return [note.format(count) for note, count in counts.items() if count]
