"""The rows of a table, a pair of lists, or a data set of torch or Hugging Face.

None of those libraries is imported: each is known by its attributes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from vit.data.pictures import as_array, as_picture
from vit.errors import InputError

Row = dict[str, Any]
SAMPLERS_OF_ALL = ("Sequential", "Random", "WeightedRandom", "_InfiniteConstant")
REREAD = 12  # items, so that even a random flip is all but sure to show


@dataclass(frozen=True)
class Table:
    rows: Iterable[Row]
    classes: Mapping[str, Sequence[str]]  # that the numbers in a column stand for


def as_table(data: Any) -> Table:
    if isinstance(data, Mapping):
        return _of_splits({name: as_table(each) for name, each in data.items()})
    if is_pandas(data):
        return Table(data.to_dict("records"), {})
    if hasattr(data, "features") and hasattr(data, "cast_column"):
        return _of_hugging_face(data)
    if isinstance(data, tuple) and len(data) == 2:
        return _of_pair(*data)
    return _of_torch(data)


def is_pandas(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "to_dict")


def _of_splits(splits: dict[str, Table]) -> Table:
    rows = (row | {"split": name} for name, each in splits.items() for row in each.rows)
    classes = [each.classes for each in splits.values() if each.classes]
    if any(each != classes[0] for each in classes):
        raise InputError("The splits number their classes differently. Give them the same.")
    return Table(rows, classes[0] if classes else {})


def _of_hugging_face(data: Any) -> Table:
    classes = {}
    for column, feature in data.features.items():
        if hasattr(feature, "decode"):  # an image's file is smaller than its pixels
            data = data.cast_column(column, type(feature)(decode=False))
        elif names := getattr(getattr(feature, "feature", feature), "names", None):
            classes[column] = names
    return Table(data.with_format(None), classes)


def _of_pair(images: Any, labels: Any) -> Table:
    if len(images) != len(labels):
        raise InputError(f"There are {len(images):,} images, but {len(labels):,} labels.")
    if is_pandas(labels):
        records = zip(images, labels.to_dict("records"), strict=True)
        return Table(({"image": image} | row for image, row in records), {})
    if all(isinstance(each, list) and set(each) <= {0, 1} for each in labels):
        labels = np.array(labels) if len(set(map(len, labels))) == 1 else labels
    return Table(map(_row, zip(images, labels, strict=True)), {})


def _of_torch(data: Any) -> Table:
    """An ImageFolder gives its files, and so escapes its transform."""
    data, indices = _unwrapped(data)
    relabel = getattr(data, "target_transform", None)
    names = [] if relabel else [str(name) for name in getattr(data, "classes", ())]
    classes = {"label": names} if names else {}
    if indices is None:
        return Table(map(_row, data), classes)
    if hasattr(data, "samples") and hasattr(data, "loader"):
        files = (data.samples[index] for index in indices)
        return Table((_row((file, (relabel or int)(label))) for file, label in files), classes)
    _refuse_random_transforms(data, indices)
    return Table((_row(data[index]) for index in indices), classes)


def _unwrapped(data: Any) -> tuple[Any, Sequence[int] | None]:
    """The data set inside any loader and subsets, and which of its items they choose."""
    if hasattr(data, "batch_sampler"):
        sampler = getattr(data.batch_sampler, "sampler", data.batch_sampler) or data.sampler
        if type(sampler).__name__.removesuffix("Sampler") in SAMPLERS_OF_ALL:
            return _unwrapped(data.dataset)
        if not isinstance(chosen := getattr(sampler, "indices", None), Iterable):
            raise InputError("This loader's sampler may leave images out. Give its data set.")
    elif hasattr(data, "indices") and hasattr(data, "dataset"):
        chosen = data.indices
    elif hasattr(data, "__iter__"):
        return data, None
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return data, range(len(data))
    else:
        raise InputError(
            f"The data cannot be of type {type(data).__name__}. Give a path, a pandas table, "
            "(images, labels), or a data set of torch or Hugging Face."
        )
    inner, indices = _unwrapped(data.dataset)
    return inner, [int(index) if indices is None else indices[index] for index in chosen]


def _refuse_random_transforms(data: Any, indices: Sequence[int]) -> None:
    """Held-out images would be augmented too, and no call would resume its search."""
    for index in islice(indices, REREAD):
        first, again = (as_picture(_row(data[index]).get("image", b"")) for _ in range(2))
        if isinstance(first, np.ndarray) and not np.array_equal(first, np.asarray(again)):
            raise InputError(
                "The data set changes an image each time that it is read. Leave out its random "
                "transforms: the search adds its own."
            )


def _row(item: Any) -> Row:
    if isinstance(item, Mapping):
        return dict(item)
    if not isinstance(item, tuple | list):
        return {"image": item}
    if len(item) != 2:
        raise InputError(f"An item has {len(item)} parts. Give (image, label), or a dict.")
    return {"image": item[0], "label": _label(item[1])}


def _label(label: Any) -> Any:
    """A vector holds one value, or a 0 or 1 for each class."""
    if getattr(label, "ndim", 0) != 1:
        return label
    if len(values := as_array(label)) == 1:
        return values[0]
    return np.flatnonzero(values) if np.isin(values, (0, 1)).all() else values
