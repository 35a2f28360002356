"""Image files with a table of their labels: CSV, JSON lines, or columns aligned by spaces."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vit.data.cache import cache_folder
from vit.data.files import SUFFIXES, TABLE_SUFFIXES
from vit.data.formats import folders
from vit.data.formats.columns import Columns, Labels, split_column, splits_of
from vit.data.formats.listed_files import ListedFiles
from vit.data.formats.spreadsheet import read_columns
from vit.data.labels import refuse_twins
from vit.data.source import SPLIT_WORDS, Label, Part, Source, Split, some, split_named
from vit.errors import InputError

NAMES = ("labels.csv", "metadata.csv", "_classes.csv", "labels.jsonl", "metadata.jsonl")
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")  # as R, Excel, pandas and SQL write it


class ListsNoImages(InputError):
    """The table is about something else."""


class Listing(NamedTuple):
    """A row for each image."""

    images: list[Path]
    others: dict[str, list[str]]  # the columns besides that of the images
    table_rows: list[int] | None = None  # if images found their rows by number


def claims(root: Path, file: Path) -> bool:
    if file.name.lower() not in NAMES or root.is_file():
        return file == root and root.suffix.lower() in TABLE_SUFFIXES
    in_split = file.parent.parent == root and split_named(file.parent.name) is not None
    return in_split or file.parent == root


def read(source: Source, tables: list[Path]) -> list[Part]:
    if not source.options.labelled and source.path.is_dir():
        headings = [name for table in tables for name in read_columns(table, lambda cell: False)]
        if not split_column(headings):  # the tables add only labels, and may omit the test images
            return folders.read(source)
    splits = {split_of(source, table): table for table in tables}
    if len(tables) == 1 and (source.path == tables[0] or splits.keys() <= {None, Split.TRAIN}):
        splits = {Split.TRAIN: tables[0]}
    elif len(splits) < len(tables) or None in splits:
        raise InputError(
            f"{source.path} has several tables of labels: {some(tables)}. Point --data at one."
        )
    parts = [_read_table(source, table, split or Split.TRAIN) for split, table in splits.items()]
    listed = {file for part in parts for file in part.images}
    # A table that a program gave, or that lists files elsewhere, has no folder of images.
    if not (source.path.is_relative_to(cache_folder()) or listed.isdisjoint(source.files)):
        others = [f for f in source.files if f not in listed and f.suffix.lower() in SUFFIXES]
        if others:
            source.notes.append(f"Left out images that no table lists: {some(others, most=3)}.")
    return parts


def split_of(source: Source, table: Path) -> Split | None:
    """As its name says, or else its folder's."""
    if (split := split_named(table.stem)) is not None or table.parent == source.folder:
        return split
    return split_named(table.parent.name)


def listed_images(source: Source) -> list[Path]:
    """Of the table that `source` is."""
    images, _, by_row = read_listing(source, source.path)
    if by_row:
        raise ListsNoImages(f"No column of {source.path} names image files. Add one.")
    return images


def read_listing(source: Source, table: Path) -> Listing:
    files = ListedFiles(source, table)
    # A bare word such as `image` is a heading, even if there is an image.png.
    cells = read_columns(table, lambda cell: not cell.isalpha() and bool(files.fitting(cell)))
    # The labels 0 and 1 may also spell 0.png and 1.png, but a column of files spells many more.
    spelt = {name: sum(map(bool, map(files.fitting, set(each)))) for name, each in cells.items()}
    if not any(spelt.values()):
        return _listing_by_row(table, cells, files)
    fitting = [name for name in cells if 2 * spelt[name] > max(spelt.values())]
    columns = Columns(str(table), list(cells), cells.__getitem__, source.options)
    images = files.resolve(cells.pop(columns.choose("image", fitting, source.options.image_column)))
    excluded = set(source.excluded)
    rows = [row for row, image in enumerate(images) if image not in excluded]
    return Listing([images[row] for row in rows], _only(rows, cells))


def _listing_by_row(table: Path, cells: dict[str, list[str]], files: ListedFiles) -> Listing:
    rows = files.by_row(max(map(len, cells.values()), default=0))
    if not rows or any(map(_tries_to_name_files, cells.values())):
        raise ListsNoImages(
            f"No column of {table} names the files in {files.folder}. Give it a header, then "
            f"one file in each row. To read the folders instead, give --exclude {table.name}."
        )
    return Listing(list(rows), _only(list(rows.values()), cells), list(rows.values()))


def _tries_to_name_files(column: list[str]) -> bool:
    """Such a table goes by names that are misspelt, and its rows may be in any order."""
    numbers = {int(match[0]) for cell in column if (match := re.search(r"\d{1,9}", cell))}
    is_id = len(numbers) == len(column) and (max(numbers) <= len(column) or column[0][0].isalpha())
    return is_id or Path(column[0]).suffix.lower() in SUFFIXES


def _only(rows: Sequence[int], cells: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: [column[row] for row in rows] for name, column in cells.items()}


def _read_table(source: Source, table: Path, split: Split) -> Part:
    origin, (images, others, table_rows) = str(table), read_listing(source, table)
    splitter = split_column(list(others))
    fitting = [name for name in others if name != splitter]
    columns = Columns(
        origin, list(others), cache(lambda name: _plain(others[name])), source.options
    )
    labels = Labels("", [None] * len(images))
    if source.options.labelled:
        labels = columns.labels(fitting)
        refuse_twins(origin, (cell for cell in labels.cells if isinstance(cell, str)))

    grouped_by = columns.group_column(fitting, labels.heading)
    groups = columns.groups(grouped_by)
    if table_rows:
        source.notes.append(
            f"{table.name} names no files, so the number in each image's name was taken as its "
            f"row: {images[0].name} has row {table_rows[0] + 1}."
        )
        if not (groups or source.options.group) and len(set(table_rows)) < len(images):
            grouped_by, groups = "row", [f"{table} {row}" for row in table_rows]

    splits = [split] * len(images)
    if split is Split.TRAIN:
        splits = splits_of(origin, others[splitter]) if splitter else _by_folder(table, images)
    return Part(
        origin=origin,
        images=images,
        labels=labels.cells,
        split=splits,
        classes=labels.classes,
        heading=labels.heading,
        groups=groups,
        grouped_by=grouped_by or "",
    )


def _by_folder(table: Path, images: list[Path]) -> list[Split]:
    """Paths such as train/1.png and test/2.png give the splits, if all are of that kind."""
    depth = len(table.parent.parts)
    inside = (file.parts[depth:-1] if file.is_relative_to(table.parent) else () for file in images)
    tops = ["".join(folders[:1]).lower() for folders in inside]
    splits = [SPLIT_WORDS[folder] for folder in tops if folder in SPLIT_WORDS]
    known = len(splits) == sum(map(bool, tops)) and Split.TRAIN in splits
    return [SPLIT_WORDS.get(name, Split.TRAIN) if known else Split.TRAIN for name in tops]


def _plain(cells: list[str]) -> list[Label]:
    # pandas writes 3 as 3.0 in a column that has gaps.
    return [None if cell in MISSING else re.sub(r"^(-?\d+)\.0+$", r"\1", cell) for cell in cells]
