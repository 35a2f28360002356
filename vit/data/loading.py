"""From what the user typed after --data to a `Dataset`."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import get_args

import numpy as np

from vit.data import cache
from vit.data.dataset import Dataset, Indices
from vit.data.decode import UnreadableImage, native_shape
from vit.data.files import TABLE_SUFFIXES, excluded_by, image_files, list_files
from vit.data.in_memory import Data, as_source
from vit.data.named import NAMED_SETS
from vit.data.source import NO_GROUPS, LabelTask, Options, Ranging, Source
from vit.data.splits import Sampling, make_splits, sample
from vit.errors import InputError

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 4, 1024
MAX_COPIED_BYTES = 4 << 30  # a larger choice of images by --limit stays in the map
MEASURED_IMAGES = 100


def load(
    source: Data,
    *,
    task: LabelTask | None = None,
    labelled: bool = True,
    image_size: int | None = None,
    limit: int | None = None,
    skip_unreadable: bool = False,
    image_column: str | None = None,
    label_column: str | None = None,
    group: str | None = None,
    exclude: str | Sequence[str] = (),
    pixel_range: Ranging = "data",
    sampling: Sampling = "proportional",
    for_backbone: bool = False,
) -> Dataset:
    """Load a named set, a path, or images in memory. docs/data.md describes the keywords."""
    source = as_source(source, image_column)
    if image_size is not None and not MIN_IMAGE_SIZE <= image_size <= MAX_IMAGE_SIZE:
        raise InputError(
            f"--image-size is {image_size}. Give {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE} pixels."
        )
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}. Allow at least one training image.")
    if task not in (None, *get_args(LabelTask)):
        raise InputError(f"task is {task!r}. Give {' or '.join(get_args(LabelTask))}.")
    task = task if labelled else "denoise"
    options = Options(
        task=task,
        image_size=image_size,
        for_backbone=for_backbone and not image_size and source not in NAMED_SETS,
        skip_unreadable=skip_unreadable,
        image_column=image_column,
        label_column=None if task == "denoise" else label_column,
        group=grouping(source, group),
        exclude=(exclude,) if isinstance(exclude, str) else tuple(exclude),
        pixel_range=pixel_range,
    )
    entry = find_entry(source, options)
    train, val, test = make_splits(source, entry, entry.notes)
    if limit is not None:
        if entry.task == "classify" and limit < len(entry.classes):
            raise InputError(
                f"--limit is {limit}, but {source} has {len(entry.classes)} classes. "
                "Allow at least one training image for each."
            )
        held_out = max(1_000, limit // 4)
        train, val = train[:limit], sample(val, entry.rows["stratum"], held_out, sampling)
    flags = {"task": task, "image_size": image_size, "limit": limit, "group": group}
    flags |= {"image_column": image_column, "label_column": label_column}
    others = {"exclude": options.exclude, "skip_unreadable": skip_unreadable}
    data = as_dataset(source, entry, train, val, test, may_copy=limit is not None)
    return replace(data, flags=flags | others)


def grouping(source: str, group: str | None) -> str | None:
    is_ungrouped = group.lower() == NO_GROUPS if group else source in NAMED_SETS
    return NO_GROUPS if is_ungrouped else group


def as_dataset(
    source: str, entry: cache.Entry, train: Indices, val: Indices, test: Indices, may_copy: bool
) -> Dataset:
    """With `may_copy`, a small choice of the entry's images leaves the others behind."""
    images, rows, labels, names = entry.images, entry.rows, entry.labels, entry.names
    used = np.sort(np.concatenate([train, val, test]))
    if may_copy and len(used) < len(rows) / 2 and len(used) * images[0].nbytes <= MAX_COPIED_BYTES:
        images, rows, labels = images[used], rows[used], labels[used]
        names = [names[row] for row in used]
        train, val, test = (np.searchsorted(used, split) for split in (train, val, test))

    mean, mean_square = rows["moments"][train].mean(axis=0)[:, : images.shape[3]]
    std = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return Dataset(
        source=source if source in NAMED_SETS else str(Path(source).expanduser().absolute()),
        name=name_of(source),
        images=images,
        images_file=entry.images_file if images is entry.images else None,
        pixel_range=entry.pixel_range and (entry.pixel_range[0], entry.pixel_range[1]),
        names=tuple(names),
        task=entry.task,
        labels=labels,
        classes=tuple(entry.classes),
        strata=rows["stratum"].copy(),
        groups=rows["group"].copy(),
        train=train,
        val=val,
        test=test,
        mean=tuple(mean.tolist()),
        std=tuple(np.maximum(std, 1 / 255).tolist()),
        fingerprint=_fingerprint(entry, rows, labels, train, val, test),
        hashes=np.stack([rows["content_hash"], rows["pixel_hash"]], axis=1),
        mirror_safe=NAMED_SETS[source].mirror_safe if source in NAMED_SETS else None,
        notes=tuple(entry.notes),
    )


def files_to_predict(paths: Sequence[Path], image_column: str | None = None) -> list[Path]:
    """Like `image_files`, but a table stands for the images that it lists, in its order."""
    files: list[Path] = []
    for are_tables, alike in groupby(paths, _is_table):
        if are_tables:
            files += (file for table in alike for file in _listed(table.absolute(), image_column))
        else:
            files += image_files(list(alike))
    return files


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def _listed(table: Path, image_column: str | None) -> list[Path]:
    """The folders around it, which may be a whole home, are searched only if that is needed."""
    from vit.data.formats.table import listed_images

    options = Options(image_column=image_column)
    with suppress(InputError):
        beside = [str(file) for file in table.parent.iterdir()]
        if all(map(os.path.isfile, files := listed_images(_source(table, beside, options)))):
            return files
    return listed_images(_source(table, _files_of(str(table), table), options))


def usual_size(source: str, options: Options) -> tuple[int, int]:
    """The median height and width of some images of each part, from their headers alone."""
    if options.image_size:
        return options.image_size, options.image_size
    if source in NAMED_SETS:
        return load(source).shape[:2]
    from vit.data.formats import read

    path, sizes = Path(source).expanduser().absolute(), []
    for part in read(_source(path, _files_of(source, path), options)):
        for picture in islice(part.images, MEASURED_IMAGES):
            with suppress(UnreadableImage):  # loading reports it
                sizes.append(native_shape(picture)[:2])
    height, width = np.median(sizes or [(0, 0)], axis=0)
    return round(height), round(width)


def name_of(source: str) -> str:
    """Safe as a folder's name."""
    stem = source if source in NAMED_SETS else Path(source).expanduser().resolve().stem
    return re.sub(r"[^\w-]+", "-", stem).strip("-")[:40] or "data"


def find_entry(source: str, options: Options) -> cache.Entry:
    named = NAMED_SETS.get(source)
    path = Path(source) if named else Path(source).expanduser().absolute()
    files = [] if named else _files_of(source, path)

    def fill(folder: Path) -> None:
        # Imported late: a cached set needs no reader and no workers.
        from vit.data.formats import read
        from vit.data.ingest import ingest

        found = _source(path, files, options)
        ingest(found, (named.read if named else read)(found), folder)

    entry = cache.cached(name_of(source), (str(path), options), cache.stamp_of(files), fill)
    if named and path.exists():
        entry.notes.append(f"This is the named set. For the path of that name, use ./{source}.")
    return entry


def _source(path: Path, files: list[str], options: Options) -> Source:
    excluded = excluded_by(options.exclude, path if path.is_dir() else path.parent, files)
    return Source(
        path=path,
        files=[Path(file) for file in files if file not in excluded],
        excluded=[Path(file) for file in excluded],
        options=options,
        notes=[f"Files that --exclude left out: {len(excluded):,}."] if excluded else [],
    )


def _files_of(source: str, path: Path) -> list[str]:
    if source and os.path.exists(path):  # noqa: PTH110 (never raises)
        if path.is_dir() or path.suffix.lower() not in TABLE_SUFFIXES:
            return list_files(path)
        # A table stands for the images around it. Once named, even one of predictions is data.
        return list(dict.fromkeys([*list_files(path.parent), str(path)]))
    close = difflib.get_close_matches(source.lower(), NAMED_SETS, n=1)
    raise InputError(
        f"--data {source!r} is neither an existing path nor one of {', '.join(NAMED_SETS)}."
        + (f" Did you mean {close[0]}?" if close else "")
    )


def _fingerprint(entry: cache.Entry, rows: np.ndarray, labels: np.ndarray, *splits: Indices) -> str:
    layout = [entry.images.shape[1:], entry.classes, [len(split) for split in splits]]
    digest = hashlib.sha256(json.dumps(layout).encode())
    for column in (rows["pixel_hash"], labels):
        digest.update(column[np.concatenate(splits)].tobytes())
    return digest.hexdigest()[:16]
