"""Which images are related, and so must stay on one side of a cut."""

import re
from collections.abc import Sequence

import numpy as np

from vit.data.dataset import Indices
from vit.data.near_copies import connected, largest_group, near_copy_groups
from vit.data.source import NO_GROUPS, NoSuchGroups, Part, Source, some

UNNAMED = -1
KEPT_WHOLE = "A group is never split, and counts as one draw in an interval."


def named_groups(source: Source, parts: Sequence[Part], names: Sequence[str]) -> Indices:
    """From a column or from the paths, if either names them. The others are UNNAMED."""
    asked, ids = source.options.group, list[str | None]()
    unnamed = np.full(len(names), UNNAMED)
    if asked == NO_GROUPS:
        return unnamed
    if named := next((part for part in parts if part.groups is not None), None):
        by = named.grouped_by
        for part in parts:
            ids += part.groups or [None] * len(part.labels)
    elif asked:
        by, ids = f"match of {asked}", [*_matches(asked, names)]
    else:
        return unnamed
    numbers = {name: number for number, name in enumerate(filter(None, dict.fromkeys(ids)))}
    if not asked and len(numbers) == sum(map(bool, ids)):  # no id repeats
        return unnamed
    groups = np.array([numbers[name] if name else UNNAMED for name in ids])
    source.notes.append(
        f"Images with the same {by} form {len(numbers):,} groups. {KEPT_WHOLE}"
        + ("" if asked else " --group none turns that off.")
    )
    return groups


def all_groups(
    rows: np.ndarray, named: Indices, thumbnails: np.ndarray | None, notes: list[str]
) -> Indices:
    """Images that no name groups go by their likeness."""
    groups, unnamed = named.copy(), named == UNNAMED
    if unnamed.any():
        theirs = thumbnails if thumbnails is None or unnamed.all() else thumbnails[unnamed]
        groups[unnamed] = named.max() + 1 + _found_groups(rows[unnamed], theirs, notes)
    return groups if unnamed.all() else _with_copies(groups, rows["pixel_hash"])


def _with_copies(named: Indices, pixel_hashes: np.ndarray) -> Indices:
    """Groups that share an image become one, unless a blank or a logo would join a great many."""
    _, first, inverse = np.unique(pixel_hashes, return_index=True, return_inverse=True)
    joined = connected(int(named.max()) + 1, np.stack([named, named[first][inverse]]))[named]
    largest = max(largest_group(len(named)), 2 * int(np.bincount(named).max()))
    return np.where(np.bincount(joined)[joined] > largest, joined.max() + 1 + named, joined)


def _found_groups(rows: np.ndarray, thumbnails: np.ndarray | None, notes: list[str]) -> Indices:
    """Exact copies and, given `thumbnails`, near-copies."""
    # In the order of their hashes, which no renaming changes
    _, first, copies = np.unique(rows["pixel_hash"], return_index=True, return_inverse=True)
    if thumbnails is None:
        return copies
    groups = near_copy_groups(thumbnails[first])
    sizes = np.bincount(groups)
    if len(sizes := sizes[sizes > 1]):
        notes.append(
            f"Near-copies of another image: {sizes.sum():,}, in {len(sizes):,} "
            f"{'groups of up to' if len(sizes) > 1 else 'group of'} {sizes.max():,}. "
            f"{KEPT_WHOLE}"
        )
    return groups[copies]


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    mend = "Give a column's name, a regular expression whose first group is the id, or none."
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise NoSuchGroups(
            f"--group {pattern!r} is no column, and as a pattern: {error}. {mend}"
        ) from None
    found = [regex.search(name) for name in names]
    if missed := [name for name, match in zip(names, found, strict=True) if not match]:
        raise NoSuchGroups(
            f"--group {pattern!r} is no column, and does not match {some(missed, most=3)}. {mend}"
        )
    return [match[min(regex.groups, 1)] for match in found if match]
