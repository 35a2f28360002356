"""Image files with a CSV table of their labels: `labels.csv` or Hugging Face's `metadata.csv`."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vit.data.files import SUFFIXES
from vit.data.formats import folders
from vit.data.formats.columns import choose_column, split_column, splits_of
from vit.data.formats.spreadsheet import read_columns
from vit.data.source import SPLIT_WORDS, Part, Source, Split, some, split_named
from vit.errors import InputError

NAMES = ("labels.csv", "metadata.csv")
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")  # as R, Excel, pandas and SQL write it

Index = dict[str, list[Path]]  # from each way to spell a file, to the files spelt so


def claims(root: Path, file: Path) -> bool:
    if file.name.lower() not in NAMES or root.is_file():
        return file == root and root.suffix.lower() == ".csv"
    in_split = file.parent.parent == root and split_named(file.parent.name) is not None
    return in_split or file.parent == root


def read(source: Source, tables: list[Path]) -> list[Part]:
    if not source.options.labelled and source.path.is_dir():
        headings = [name for table in tables for name in read_columns(table, lambda cell: False)]
        if not split_column(headings):  # the tables add only labels, and may omit the test images
            return folders.read(source)
    splits = {split_named(table.parent.name): table for table in tables}
    if len(tables) == 1 and source.path in (tables[0], tables[0].parent):
        splits = {Split.TRAIN: tables[0]}
    elif len(splits) < len(tables) or any(table.parent == source.path for table in tables):
        raise InputError(
            f"{source.path} has several tables of labels: {some(tables)}. Point --data at one."
        )
    parts = [_read_table(source, table, split or Split.TRAIN) for split, table in splits.items()]
    listed = {file for part in parts for file in part.images}
    if others := [f for f in source.files if f not in listed and f.suffix.lower() in SUFFIXES]:
        source.notes.append(f"Left out images that no table lists: {some(others, most=3)}.")
    return parts


def _read_table(source: Source, table: Path, split: Split) -> Part:
    origin, options, index = str(table), source.options, _index(table.parent, source.files)
    # A bare word such as `image` is a heading, even if there is an image.png.
    columns = read_columns(table, lambda cell: not cell.isalpha() and _key(cell) in index)
    names, splitter = list(columns), split_column(list(columns))

    # The labels 0 and 1 may also spell 0.png and 1.png, but a column of files spells many more.
    spelt = {name: len(index.keys() & map(_key, cells)) for name, cells in columns.items()}
    if not any(spelt.values()):
        raise InputError(
            f"No column of {table} names the files in {table.parent}. Give it a header, then "
            "one file in each row. To read the folders instead, rename the table."
        )
    fitting = [name for name in names if 2 * spelt[name] > max(spelt.values())]
    image = choose_column("image", origin, names, fitting, options.image_column)
    cells = [""] * len(columns[image])
    if options.labelled:
        others = [name for name in names if name not in (image, splitter)]
        cells = columns[choose_column("label", origin, names, others, options.label_column)]

    images = [_resolve(table, index, cell) for cell in columns[image]]
    splits = [split] * len(images)
    if split is Split.TRAIN:
        splits = splits_of(origin, columns[splitter]) if splitter else _by_folder(table, images)
    return Part(origin=origin, images=images, labels=_labels(table, cells), split=splits)


def _index(folder: Path, files: Sequence[Path]) -> Index:
    """A file goes by its path or, failing that, by its name alone or without its extension."""
    exact, loose = {}, defaultdict(list)
    for file in files:
        if str(file).startswith(f"{folder}{os.sep}"):
            relative = str(file)[len(str(folder)) + 1 :]
            exact[_key(relative)] = exact[_key(str(file))] = [file]
            if file.suffix.lower() in SUFFIXES:
                for spelling in {file.name, file.stem, relative.removesuffix(file.suffix)}:
                    loose[_key(spelling)].append(file)
    return loose | exact


def _key(spelling: str) -> str:
    return unicodedata.normalize("NFC", spelling).replace("\\", "/").removeprefix("./")


def _resolve(table: Path, index: Index, cell: str) -> Path:
    files = index.get(_key(cell), [])
    if len(files) > 1:
        raise InputError(f"{table} lists {cell!r}, which fits {some(files)}. Give its whole path.")
    if not files and os.path.exists(table.parent / cell):  # noqa: PTH110 (never raises)
        # A change to such a file would go unnoticed by the cache.
        raise InputError(
            f"{table} lists {cell!r}, which is not a visible file in {table.parent}. "
            "Give every row an image that is in that folder, or linked into it."
        )
    return files[0] if files else table.parent / cell  # the decoder reports what is missing


def _by_folder(table: Path, images: list[Path]) -> list[Split]:
    """Paths such as train/1.png and test/2.png give the splits, if all are of that kind."""
    depth = len(table.parent.parts)
    tops = ["".join(file.parts[depth:-1][:1]).lower() for file in images]
    splits = [SPLIT_WORDS[folder] for folder in tops if folder in SPLIT_WORDS]
    known = len(splits) == sum(map(bool, tops)) and Split.TRAIN in splits
    return [SPLIT_WORDS.get(name, Split.TRAIN) if known else Split.TRAIN for name in tops]


def _labels(table: Path, cells: list[str]) -> list[str | None]:
    # pandas writes 3 as 3.0 in a column that has gaps.
    labels = [None if cell in MISSING else re.sub(r"^(-?\d+)\.0+$", r"\1", cell) for cell in cells]
    spellings: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(labels)):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        # Single letters are exempt: `a` and `A` are classes in sets of handwriting.
        if len(label) > 1 and (twin := spellings.setdefault(plain, label)) != label:
            raise InputError(
                f"{table} has the labels {twin!r} and {label!r}. Spell them alike if they are "
                "one class, and more differently if they are two."
            )
    return labels
