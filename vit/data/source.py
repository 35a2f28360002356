"""What a format's reader is given, and what it hands back."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal

from vit.data.decode import Picture
from vit.errors import InputError
from vit.shapes import PixelRange, Shape

Label = str | tuple[str, ...] | None  # one cell's text, several tags, or nothing
LabelTask = Literal["classify", "multilabel", "regress", "denoise"]  # the last reads no labels
# What is black and white in deep images: their own extremes, their type's, or these two values
Ranging = Literal["data", "type"] | PixelRange
NO_GROUPS = "none"


class NoSuchColumn(InputError):
    """A flag names a column that the table lacks."""


class NoTable(InputError):
    """A flag names a column, but the data has none."""


class NoSuchGroups(InputError):
    """--group is no column, and does not fit the paths."""


class Split(IntEnum):
    TRAIN = 0
    VAL = 1
    TEST = 2


SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Split.VAL),
    **dict.fromkeys(("test", "testing", "t10k"), Split.TEST),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags that decide what is read, and so which cache entry holds it."""

    task: LabelTask | None = None  # if the labels are not left to show it
    image_size: int | None = None
    for_backbone: bool = False  # which gains from larger images
    skip_unreadable: bool = False
    image_column: str | None = None
    label_column: str | None = None
    group: str | None = None
    exclude: tuple[str, ...] = ()
    pixel_range: Ranging = "data"
    # Of a trained model, if the images are read to score it and nothing is trained on them
    model_shape: Shape | None = None
    model_classes: tuple[str, ...] = ()

    @property
    def labelled(self) -> bool:
        return self.task != "denoise"


@dataclass(frozen=True, kw_only=True)
class Source:
    """What a reader works on. It adds to `notes` whatever it leaves out."""

    path: Path  # a file or a folder
    files: Sequence[Path]  # the file itself, or all that the folder holds
    options: Options
    excluded: Sequence[Path] = ()  # by --exclude, and so not among `files`
    notes: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


@dataclass(frozen=True, kw_only=True)
class Part:
    """Some images, not yet decoded."""

    origin: str  # where they come from, for messages
    images: Iterable[Picture]  # iterated more than once
    labels: Sequence[Label]
    names: Sequence[str] = ()  # of images that are no files, if the format has any
    split: Split | Sequence[Split]  # of all the images, or of each
    classes: Sequence[str] = ()  # the classes in their order, where the format declares them
    heading: str | None = None  # of the labels' column; without one, they can only be classes
    groups: Sequence[str | None] | None = None  # if the format names them
    grouped_by: str = ""  # what names them, for a note


Reader = Callable[[Source], list[Part]]


def words(name: str) -> set[str]:
    return set(re.findall(r"t10k|[a-z]+", name.lower()))


def split_named(name: str) -> Split | None:
    """The one split that a name such as `Valid`, `x_test` or `train-00001.parquet` mentions."""
    splits = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def with_training[T](splits: Mapping[T, Split | None]) -> dict[T, Split | None]:
    """If nothing is named for training, then what names no split is, and so is a lone split."""
    if Split.TRAIN in splits.values():
        return dict(splits)
    lone = len(set(splits.values())) == 1
    return {key: Split.TRAIN if lone or not split else split for key, split in splits.items()}


def some(things: Iterable[object], separator: str = ", ", most: int = 5) -> str:
    """The first few of `things`, for a message."""
    names = [str(thing) for thing in things]
    rest = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return separator.join(names[:most] + rest)
