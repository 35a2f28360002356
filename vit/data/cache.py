"""Decoded data sets on disk, so that only the first search on a source waits for it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vit.data.decode import Pixels
from vit.data.source import LabelTask
from vit.errors import InputError
from vit.files import why_unwritable
from vit.shapes import PixelRange

VERSION = 5  # raise it whenever the same files would be read differently
IMAGES = "images.npy"


@dataclass(frozen=True, kw_only=True)
class About:
    """What an entry keeps as JSON."""

    task: LabelTask
    classes: list[str]
    names: list[str]
    pixel_range: PixelRange | None
    notes: list[str]
    outside: list[str]  # images that a table lists beyond its own folder
    outside_stamp: str


@dataclass(frozen=True, kw_only=True)
class Entry(About):
    images: Pixels  # (N, H, W, C), mapped from disk
    images_file: Path
    rows: np.ndarray  # (N,) records: see `ingest.ROW`
    labels: np.ndarray


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vit-search"


def cached(name: str, identity: object, stamp: str, fill: Callable[[Path], None]) -> Entry:
    """The entry for `identity`. If its `stamp` has changed, `fill` writes one in its place."""
    key = hashlib.sha256(ascii((VERSION, identity)).encode()).hexdigest()[:16]
    folder = cache_folder() / f"{name}-{key}" / stamp
    try:
        return _read(folder)
    except OSError, ValueError, EOFError:  # absent, or damaged since it was written
        pass
    try:
        return _refill(folder, fill)
    except OSError as error:
        raise InputError(
            f"Cannot write the decoded images to {cache_folder()}: "
            f"{why_unwritable(cache_folder(), error)}. "
            "Set XDG_CACHE_HOME to a writable folder with enough room."
        ) from error


def stamp_of(files: Sequence[str]) -> str:
    """It changes when any of the files does."""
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


def write_index(folder: Path, rows: np.ndarray, labels: np.ndarray, about: About) -> None:
    np.save(folder / "rows.npy", rows)
    np.save(folder / "labels.npy", labels)
    (folder / "about.json").write_text(json.dumps(vars(about)))


def _read(folder: Path) -> Entry:
    about = json.loads((folder / "about.json").read_text())
    if stamp_of(about["outside"]) != about["outside_stamp"]:
        raise ValueError("an image has changed")
    return Entry(
        # A plain view of the map: Ray shares arrays between processes, but copies subclasses.
        images=np.asarray(np.load(folder / IMAGES, mmap_mode="r")),
        images_file=(folder / IMAGES).absolute(),
        rows=np.load(folder / "rows.npy"),
        labels=np.load(folder / "labels.npy"),
        **about,
    )


def _refill(folder: Path, fill: Callable[[Path], None]) -> Entry:
    from filelock import FileLock

    home = folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        try:
            return _read(folder)  # another process wrote it while this one waited
        except OSError, ValueError, EOFError:
            pass
        for outdated in home.glob("*/"):  # a search that has one mapped keeps reading it
            shutil.rmtree(outdated, ignore_errors=True)
        draft = home / "draft"
        draft.mkdir(exist_ok=True)
        try:
            fill(draft)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return _read(folder)
