"""The files under a path, and a stamp that changes when any of them does."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}


def list_files(path: Path) -> list[str]:
    """Every visible file, in a fixed order. Strings, since 60,000 Paths take long to make."""
    return list(_walk(str(path), frozenset())) if path.is_dir() else [str(path)]


def stamp(files: list[str]) -> str:
    digest = hashlib.sha256()
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116
            # ctime also moves when a file is replaced by one of the same size and date.
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except OSError:
            state = "broken link"  # the decoder names it, if it was meant as an image
        digest.update(os.fsencode(f"{file}\0{state}\0"))
    return digest.hexdigest()[:16]


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a symbolic link that leads back up
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path
