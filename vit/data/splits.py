"""Cut the splits that a source lacks, and thin them out for --limit.

Groups of related images are drawn whole, in the order of a hash of their content. That is as good
as a seeded shuffle, and gives the same splits whatever the files are called.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from vit.data.cache import Entry
from vit.data.dataset import Indices, class_counts
from vit.data.source import Split, some
from vit.errors import InputError

# How a part of a held-out split is drawn. Its first images hold too many of the rare classes.
Sampling = Literal["proportional", "first"]
FEWEST_GROUPS = 5
OVERSIZE = 1.5  # times a split's size; such a group would unbalance it, so it is drawn last


def make_splits(origin: str, entry: Entry, notes: list[str]) -> tuple[Indices, Indices, Indices]:
    """The rows for training, validation and test, each in `stratified` order."""
    rows = entry.rows
    given, groups, splits = rows["split"], rows["group"], rows["split"].copy()
    original = _originals(rows)
    # Copies that disagree stay where they are: holding them out would leak, or be unanswerable.
    shared = np.isin(original, original[given != given[original]])
    differs = (entry.labels != entry.labels[original]).reshape(len(rows), -1).any(1)
    disputed = np.isin(original, original[differs])
    notes += _duplicate_notes(entry, original, disputed)

    free = np.unique(original[(given == Split.TRAIN) & ~shared & ~disputed])
    crosses = np.isin(groups[free], groups[given != Split.TRAIN])
    # Validation may share a group with the test split, if there is little else to cut it from.
    if Split.TEST not in given or crosses.mean() < 0.5:
        free = free[~crosses]
    is_grouped = len(np.unique(groups)) < len(np.unique(original))
    for split, count in held_out_sizes(len(free)).items():
        if split in splits:
            continue
        taken, available = _draw_groups(rows, free, count), len(np.unique(groups[free]))
        if is_grouped and (not len(taken) or len(np.unique(groups)) < FEWEST_GROUPS):
            raise InputError(
                f"{origin} has too few groups of related images ({available:,}) to cut a "
                f"{split.name.lower()} split. That takes {FEWEST_GROUPS} in all, and 3 of a class. "
                "Add other images, or give a finer --group. With --group none it is cut anyway, "
                "but the score will not hold for new groups."
            )
        if not len(taken):
            raise InputError(
                f"{origin} has too few distinct images to cut a {split.name.lower()} split. "
                f"Give {'each class' if entry.classes else 'it'} at least 3."
            )
        splits[np.isin(groups, taken) & (given == Split.TRAIN)] = split
        free = free[~np.isin(groups[free], taken)]

    notes += _absence_notes(entry, splits)
    train, val, test = (stratified(rows, np.flatnonzero(splits == split)) for split in Split)
    return train, val, test


def held_out_sizes(available: int) -> dict[Split, int]:
    tenth, fifth = round(available / 10), round(available / 5)
    # Under about 300 images, validation scores are too noisy to rank trials by.
    return {Split.TEST: min(fifth, 10_000), Split.VAL: min(max(tenth, min(fifth, 300)), 5_000)}


def stratified(rows: np.ndarray, chosen: Indices) -> Indices:
    """`chosen` in an order that opens with one of each stratum, then keeps the strata's shares."""
    chosen = chosen[np.lexsort((rows["content_hash"][chosen], rows["stratum"][chosen]))]
    return chosen[_in_turn(rows["stratum"][chosen], np.ones(len(chosen)))]


def sample(rows: Indices, strata: Indices, size: int | None, sampling: Sampling) -> Indices:
    """`size` of `rows`, in their order. In proportion, no stratum is off its share by an image."""
    if size is None or size >= len(rows) or sampling == "first":
        return rows[:size]
    by_class = np.argsort(strata[rows], kind="stable")
    evenly_spaced = (2 * np.arange(size) + 1) * len(rows) // (2 * size)
    return rows[np.sort(by_class[evenly_spaced])]


def _originals(rows: np.ndarray) -> Indices:
    """For each row, the one that stands for all its exact copies."""
    by_hash = np.argsort(rows["content_hash"], kind="stable")
    _, first, inverse = np.unique(
        rows["pixel_hash"][by_hash], return_index=True, return_inverse=True
    )
    original = np.empty_like(by_hash)
    original[by_hash] = by_hash[first][inverse]
    return original


def _draw_groups(rows: np.ndarray, free: Indices, count: int) -> Indices:
    """With about `count` of the `free` rows, and some of each stratum that can spare a group."""
    strata, groups, hashes = (rows[name][free] for name in ("stratum", "group", "content_hash"))
    # A group goes by its image of the rarest stratum.
    order = np.lexsort((hashes, strata, np.bincount(strata)[strata]))
    _, first, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    strata, groups, hashes = (each[order[first]] for each in (strata, groups, hashes))

    order = np.lexsort((hashes, sizes > OVERSIZE * max(count, 1), strata))
    order = order[_in_turn(strata[order], sizes[order])]
    _, last = np.unique(strata[order][::-1], return_index=True)
    spare = np.delete(order, len(order) - 1 - last)  # every stratum keeps one to train on
    enough = 1 + int(np.searchsorted(sizes[spare].cumsum(), count))
    taken = spare[: max(enough, len(np.unique(strata[spare])))]
    return _leaving_each_stratum(rows[free], groups[taken])


def _leaving_each_stratum(rows: np.ndarray, taken: Indices) -> Indices:
    """One whose groups all go by rarer strata may have lost them all. It gets the last back."""
    strata, groups = rows["stratum"], rows["group"]
    while len(lost := np.setdiff1d(strata, strata[~np.isin(groups, taken)])):
        has_it = np.isin(taken, groups[strata == lost[0]])
        taken = np.delete(taken, np.flatnonzero(has_it)[-1])
    return taken


def _in_turn(strata: Indices, sizes: np.ndarray) -> Indices:
    """An order that takes one of each of the sorted `strata`, and then keeps their shares."""
    starts = np.cumsum(sizes) - sizes
    before = starts - starts[np.searchsorted(strata, strata)]  # within its stratum
    turn = np.where(before == 0, 0, (before + sizes / 2) / np.bincount(strata, sizes)[strata])
    return np.argsort(turn, kind="stable")


def _duplicate_notes(entry: Entry, original: Indices, disputed: np.ndarray) -> Iterator[str]:
    if count := len(original) - len(np.unique(original)):
        yield f"Exact copies of another image: {count:,}. No split cut here separates them."
    groups, given = entry.rows["group"], entry.rows["split"]
    for split in (Split.VAL, Split.TEST):
        if count := np.isin(groups[given == split], groups[given < split]).sum():
            yield (
                f"Of the data's own {split.name.lower()} images, {count:,} have a copy, a "
                "near-copy or others of their group in an earlier split, which inflates scores."
            )
    alike = defaultdict(list)
    for row in np.flatnonzero(disputed):
        alike[original[row]].append(entry.names[row])
    if listed := [some(names, " = ", most=3) for names in alike.values()]:
        yield f"Images that appear under several labels ({len(listed):,}): {some(listed, '; ')}."


def _absence_notes(entry: Entry, splits: Indices) -> Iterator[str]:
    for split in Split if entry.classes else ():
        counts = class_counts(entry.labels[splits == split], len(entry.classes))
        if absent := [name for name, count in zip(entry.classes, counts, strict=True) if not count]:
            yield f"The {split.name.lower()} split has no image of these classes: {some(absent)}."
