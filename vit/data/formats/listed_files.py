"""From a cell of a table to the image file that it means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vit.data.files import SUFFIXES
from vit.data.source import Source, some, split_named
from vit.errors import InputError


class ListedFiles:
    """A file goes by its path or, failing that, by its name alone or without its extension."""

    def __init__(self, source: Source, table: Path) -> None:
        self.table, files = table, [*source.files, *source.excluded]
        # A table in a folder of its own, such as annotations/, lists the images beside that.
        self.folder = table.parent if _images_in(table.parent, files) else source.folder
        self.images = _images_in(self.folder, source.files)
        self._exact: dict[str, list[Path]] = {}
        self._loose: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            if (relative := str(file).removeprefix(f"{self.folder}{os.sep}")) != str(file):
                self._exact[_key(relative)] = self._exact[_key(str(file))] = [file]
                if file.suffix.lower() in SUFFIXES:
                    for spelling in {file.name, file.stem, relative.removesuffix(file.suffix)}:
                        self._loose[_key(spelling)].append(file)

    def fitting(self, cell: str) -> list[Path]:
        key = _key(cell)
        if files := self._exact.get(key) or self._loose.get(key):
            return files
        if "/" not in key:
            return []
        written = Path(os.path.normpath(self.table.parent / key))
        if written.suffix.lower() in SUFFIXES and os.path.isfile(written):  # noqa: PTH113
            return [written]
        return [] if os.path.isdir(written.parent) else self._by_end(key)  # noqa: PTH112

    def resolve(self, cells: Sequence[str]) -> list[Path]:
        """A file that is missing is left for the decoder to report."""
        files, spellings = [self._resolve(cell) for cell in cells], dict[Path, str]()
        for file, key in zip(files, map(_key, cells), strict=True):
            if key not in self._exact and (other := spellings.setdefault(file, key)) != key:
                raise InputError(
                    f"{self.table} lists both {other!r} and {key!r}, but only {file} fits them. "
                    f"Give each image's path from {self.folder}."
                )
        return files

    def by_row(self, rows: int) -> dict[Path, int] | None:
        """Each image's row from 0, if the numbers in the names are exactly those of the rows."""
        found = {file: re.findall(r"\d+", file.stem) for file in self.images}
        numbers = {file: int(each[0]) for file, each in found.items() if each}
        first = min(numbers.values(), default=2)
        if first > 1 or set(numbers.values()) != set(range(first, first + rows)):
            return None
        return {file: number - first for file, number in numbers.items()}

    def _by_end(self, key: str) -> list[Path]:
        """For a path of another machine's, or one from a folder further down."""
        parts = key.split("/")
        for start in range(1, len(parts)):
            if files := self._exact.get("/".join(parts[start:])):
                return files
        namesakes = self._loose.get(parts[-1], [])
        for start in range(len(parts) - 1):
            end = "/" + "/".join(parts[start:])
            if files := [file for file in namesakes if _key(str(file)).endswith(end)]:
                return files
        return namesakes

    def _resolve(self, cell: str) -> Path:
        files, table = self.fitting(cell), self.table
        if len(files) > 1 and (split := split_named(table.stem)) is not None:
            depth = len(self.folder.parts)  # train.csv means train/1.png, and not test/1.png
            files = [file for file in files if split_named(file.parts[depth]) is split] or files
        if len(files) > 1:
            raise InputError(
                f"{table} lists {cell!r}, which fits {some(files)}. Give its whole path."
            )
        if not files and os.path.exists(table.parent / cell):  # noqa: PTH110 (never raises)
            raise InputError(f"{table} lists {cell!r}, which is no image. Give every row an image.")
        return files[0] if files else table.parent / cell


def _images_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    inside = (file for file in files if str(file).startswith(f"{folder}{os.sep}"))
    return [file for file in inside if file.suffix.lower() in SUFFIXES]


def _key(spelling: str) -> str:
    return unicodedata.normalize("NFC", spelling).replace("\\", "/").removeprefix("./")
