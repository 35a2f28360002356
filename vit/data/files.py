"""The files under a path, and the images among them."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from vit.data.decode import UnreadableImage, native_shape
from vit.data.outputs import is_output, is_written_image
from vit.data.source import some
from vit.errors import InputError

CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
# A file with one of these endings is meant as an image, so failing to read it is an error.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
SUFFIXES |= {".ppm", ".pgm", ".heic", ".heif", ".avif"}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl"}


def image_files(paths: Sequence[Path]) -> list[Path]:
    """Each file as given, and in place of each folder the images that training would see in it."""
    images: list[Path] = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise InputError(f"Cannot find {path}. Give image files, or folders of them.")
        images += filter(is_image, map(Path, list_files(path))) if path.is_dir() else [path]
    if not images:
        raise InputError(
            f"There are no images in {some(paths) or 'an empty list of paths'}. "
            "Give image files, or folders of them."
        )
    return images


def is_image(file: Path) -> bool:
    """Whether a file in a folder is meant as an image, by its ending or else by its content."""
    try:
        return file.suffix.lower() in SUFFIXES or bool(native_shape(file))
    except UnreadableImage:
        return False


def list_files(path: Path) -> list[str]:
    """The user's visible files, in a fixed order. Strings, since Paths take long to make."""
    try:
        files = list(_walk(str(path), frozenset())) if path.is_dir() else [str(path)]
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Make it readable, or move it away."
        ) from error
    # Where there is nothing but a denoiser's images, they are what was asked for.
    return [file for file in files if not is_written_image(file)] or files


def excluded_by(patterns: Sequence[str], folder: Path, files: list[str]) -> set[str]:
    """A pattern fits a file's path from `folder`, its name, or any folder on the way."""
    excluded, start = set(), len(str(folder))
    for pattern in patterns:
        glob = pattern.removeprefix(str(folder)).removeprefix("./").strip("/")
        regex = re.compile("|".join(map(fnmatch.translate, (f"*/{glob}", f"*/{glob}/*"))), re.I)
        if not (fitting := {file for file in files if regex.match(file, start)}):
            raise InputError(f"--exclude {pattern!r} fits no file in {folder}. Correct or drop it.")
        excluded |= fitting
    return excluded


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a symbolic link that leads back up
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER or is_output(entry):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path
