"""Tables of labels that go by any name, such as a competition's train.csv."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vit.data.files import TABLE_SUFFIXES
from vit.data.formats import table
from vit.data.formats.columns import USUAL_NAMES
from vit.data.source import Part, Source, Split, some
from vit.errors import InputError

NO_LABELS = re.compile(r"submission|readme|licen[cs]e", re.I)
MOST_TABLES = 20  # more are files of one image each, such as boxes or captions


def find(source: Source) -> list[Path]:
    """Those near the top of the folder that list its images, and say more of them."""
    depth = len(source.path.parts)
    files = [
        file
        for file in source.files
        if file.suffix.lower() in TABLE_SUFFIXES
        and len(file.parts) <= depth + 2
        and not NO_LABELS.search(file.name)
    ]
    if len(files) > MOST_TABLES:
        files = [file for file in files if file.suffix.lower() != ".txt"][:MOST_TABLES]
    headings = {file: names for file in files if (names := _other_headings(source, file))}
    training = [file for file in headings if table.split_of(source, file) is Split.TRAIN]
    if len(training) != 1:
        return list(headings)
    labels = _label_headings(source, headings[training[0]])  # which a test table may lack
    chosen = [
        file
        for file, names in headings.items()
        if table.split_of(source, file) is not None and names >= labels
    ]
    if others := [file.name for file in headings if file not in chosen]:
        source.notes.append(f"Left out tables that add no labels to a split: {some(others)}.")
    return chosen


def refuse_rival(source: Source, by_folder: list[Part]) -> None:
    """A table whose labels cut across the folders shows that those may not be the classes."""
    quiet, rivals = replace(source, notes=[]), list[Part]()
    with suppress(InputError):
        rivals = table.read(quiet, tables) if (tables := find(quiet)) else []
    if not rivals or str(rivals[0].heading).lower() not in USUAL_NAMES["label"]:
        return
    folder_of = {
        file: label
        for part in by_folder
        for file, label in zip(part.images, part.labels, strict=True)
    }
    listed = zip(rivals[0].images, rivals[0].labels, strict=True)
    pairs = {(folder_of[file], label) for file, label in listed if label and file in folder_of}
    if len(pairs) > len({folder for folder, _ in pairs}):
        file = Path(rivals[0].origin)
        raise InputError(
            f"The labels in {file} differ from the images' folders. Point --data at that table, or "
            f"give --exclude {shlex.quote(file.name)} to take the folders for the classes."
        )


def _label_headings(source: Source, headings: set[str]) -> set[str]:
    asked = headings.intersection((source.options.label_column or "").split(","))
    return asked or {name for name in headings if name.lower() in USUAL_NAMES["label"]} or headings


def _other_headings(source: Source, file: Path) -> set[str]:
    try:
        return set(table.read_listing(source, file).others)
    except table.ListsNoImages:
        return set()
    except InputError:
        if file.suffix.lower() == ".txt":  # prose
            return set()
        raise
