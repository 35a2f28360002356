"""Saves data that a Python program holds as a file that --data reads.

So it is checked, split and cached like any other, a cluster's workers can read it, and the same
call resumes its search. The file lies in the cache, under a hash of its content.
"""

import hashlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from vit.data.cache import cache_folder
from vit.data.decode import Picture, as_image
from vit.data.pictures import as_picture
from vit.data.source import some
from vit.errors import InputError


class Indexed(Protocol):
    """Such as a pair of arrays, a pandas table, or a data set of torch or Hugging Face."""

    def __getitem__(self, key: Any, /) -> Any: ...


Data: TypeAlias = str | os.PathLike[str] | Indexed | Iterable[Any]
Row = dict[str, Any]
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Table:
    rows: Iterable[Row]
    classes: Mapping[str, Sequence[str]]  # that the numbers in a column stand for


def as_source(data: Data) -> str:
    """A name or a path stays as it is."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    (home := cache_folder() / "given").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        draft = _save(data, Path(scratch))
        with draft.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        saved = home / digest[:16] / draft.with_stem(f"{draft.stem}-{digest[:6]}").name
        saved.parent.mkdir(exist_ok=True)
        if not saved.exists():  # a new date would have its images decoded again
            draft.rename(saved)
    return str(saved)


def _save(data: Data, folder: Path) -> Path:
    if arrays := _arrays(data):
        np.savez(file := folder / "arrays.npz", **arrays, allow_pickle=False)
        return file
    table = _table(data)
    rows = iter(table.rows)
    if not (first := next(rows, None)):
        raise InputError("The data has no images.")
    image = _image_column(first)
    if isinstance(first[image], str | os.PathLike):
        return _save_paths(chain([first], rows), image, table.classes, folder / "table.jsonl")
    return _save_images(chain([first], rows), image, table.classes, folder / "images.parquet")


def _arrays(data: Any) -> dict[str, np.ndarray]:
    """Of a stack of images, alone or with its labels. Nothing for any other data."""
    images, *labels = data if isinstance(data, tuple) and len(data) == 2 else [data]
    if getattr(images, "ndim", 0) < 2 or hasattr(images, "columns"):
        return {}
    arrays = {"x": np.asarray(images)}
    for each in labels:
        if _is_ragged(each):
            return {}
        arrays["y"] = np.asarray(each)
        if arrays["y"].dtype == object:  # pandas' words, among which some may be missing
            arrays["y"] = np.array([_plain(label) or "" for label in arrays["y"]], str)
    return arrays


def _is_ragged(labels: Iterable[Any]) -> bool:
    """As lists of tags are."""
    return not hasattr(labels, "columns") and any(
        isinstance(each, list | tuple | set) for each in labels
    )


def _table(data: Any) -> Table:
    if isinstance(data, Mapping):  # of splits, as Hugging Face's DatasetDict is
        splits = {name: _table(each) for name, each in data.items()}
        rows = (row | {"split": name} for name, each in splits.items() for row in each.rows)
        classes = [each.classes for each in splits.values() if each.classes]
        if any(each != classes[0] for each in classes):
            raise InputError("The splits number their classes differently. Give them the same.")
        return Table(rows, classes[0] if classes else {})
    if hasattr(data, "columns") and hasattr(data, "to_dict"):  # pandas
        return Table(data.to_dict("records"), {})
    if hasattr(data, "features") and hasattr(data, "cast_column"):
        return _hugging_face(data)
    if isinstance(data, tuple) and len(data) == 2:
        if len(data[0]) != len(data[1]):
            raise InputError(f"There are {len(data[0]):,} images, but {len(data[1]):,} labels.")
        return Table(map(_row, zip(*data, strict=True)), {})
    return Table(map(_row, _items(data)), {"label": names} if (names := _classes(data)) else {})


def _hugging_face(data: Any) -> Table:
    classes = {}
    for column, feature in data.features.items():
        if hasattr(feature, "decode"):  # an image's file is smaller than its pixels
            data = data.cast_column(column, type(feature)(decode=False))
        elif names := getattr(getattr(feature, "feature", feature), "names", None):
            classes[column] = names
    return Table(data.with_format(None), classes)


def _items(data: Any) -> Iterator[Any]:
    """Of a torch data set. An ImageFolder gives its files, without any random transform."""
    if hasattr(data, "indices") and hasattr(data.dataset, "samples"):  # a Subset of one
        return (data.dataset.samples[index] for index in data.indices)
    if hasattr(data, "samples") and hasattr(data, "loader"):
        return iter(data.samples)
    if hasattr(data, "batch_sampler"):
        return _items(data.dataset)  # a DataLoader
    if hasattr(data, "__iter__"):
        return iter(data)
    if hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return (data[index] for index in range(len(data)))
    raise InputError(
        f"The data cannot be of type {type(data).__name__}. Give a path, a pandas table, "
        "(images, labels), or a data set of torch or Hugging Face."
    )


def _classes(data: Any) -> list[str]:
    if hasattr(data, "classes"):
        return [str(name) for name in data.classes]
    return _classes(data.dataset) if hasattr(data, "dataset") else []


def _row(item: Any) -> Row:
    if isinstance(item, Mapping):
        return dict(item)
    if not isinstance(item, tuple | list):
        return {"image": item}
    if len(item) > 2:
        raise InputError(f"An item has {len(item)} parts. Give (image, label), or a dict.")
    return dict(zip(("image", "label"), item, strict=False))


def _image_column(row: Row) -> str:
    def is_image(cell: object) -> bool:
        if isinstance(cell, str | os.PathLike):
            return os.path.isfile(os.path.expanduser(cell))  # noqa: PTH111, PTH113 (never raises)
        is_picture = hasattr(cell, "getexif") or len(getattr(cell, "shape", ())) > 1
        return is_picture or isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)

    fitting = [name for name, cell in row.items() if is_image(cell)]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"The images could be in any of {some(fitting)}. Keep one such column.")
    cells = some(f"{name}={str(cell)[:60]!r}" for name, cell in row.items())
    raise InputError(
        f"The first row ({cells}) holds no image, and names no file. Paths count from {Path.cwd()}."
    )


def _save_paths(
    rows: Iterable[Row], image: str, classes: Mapping[str, Sequence[str]], file: Path
) -> Path:
    with file.open("w") as lines:
        for row in rows:
            cells = {str(name): _plain(cell) for name, cell in row.items()}
            cells[str(image)] = _plain(row[image]) and str(Path(row[image]).expanduser().absolute())
            for name in classes.keys() & cells.keys():
                is_number = isinstance(cells[name], int) and 0 <= cells[name] < len(classes[name])
                cells[name] = classes[name][cells[name]] if is_number else cells[name]
            print(json.dumps(cells, default=str), file=lines)
    return file


def _save_images(
    rows: Iterator[Row], image: str, classes: Mapping[str, Sequence[str]], file: Path
) -> Path:
    """As Hugging Face would."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # The images wait in a mapped file, since they need not fit in memory.
    kind, others = pa.struct({"bytes": pa.binary(), "path": pa.string()}), list[Row]()
    with pa.ipc.new_file(file.with_suffix(".arrow"), pa.schema({"image": kind})) as waiting:
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            waiting.write(pa.table({"image": pa.array([_encoded(x[image]) for x in batch], kind)}))
            others += ({name: _plain(row[name]) for name in row if name != image} for row in batch)
    images = pa.ipc.open_file(pa.memory_map(str(file.with_suffix(".arrow")))).read_all()["image"]
    try:
        columns = {str(name): [row.get(name) for row in others] for name in others[0]}
        table = pa.table({str(image): images} | columns)
    except pa.ArrowException as error:
        raise InputError(f"A column of the data mixes several types: {error}.") from error
    features = {column: {"names": names} for column, names in classes.items()}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(about), file, row_group_size=ROWS_AT_ONCE)
    return file


def _encoded(cell: Any) -> dict[str, Any]:
    if isinstance(cell, dict):
        return {"bytes": cell["bytes"] or Path(cell["path"]).read_bytes(), "path": cell.get("path")}
    picture = as_picture(cell)
    if isinstance(picture, Path):
        return {"bytes": picture.read_bytes(), "path": str(picture)}
    return {"bytes": _as_file(picture), "path": None}


def _as_file(picture: Picture) -> bytes:
    """Without loss. Grey images of more than 8 bits stay deep."""
    if not isinstance(picture, np.ndarray):
        assert isinstance(picture, bytes)
        return picture
    low, high, kind = picture.min(), picture.max(), picture.dtype.kind
    if kind in "fb" and 0 <= low <= high <= 1:
        picture = np.rint(255.0 * picture).astype(np.uint8)
    elif picture.dtype != np.uint16 and 0 <= low <= high <= 255 and not (picture % 1).any():
        picture = picture.astype(np.uint8)
    elif picture.dtype != np.uint16 or picture.shape[2] > 1:
        raise InputError(
            f"An image's values run from {low:g} to {high:g}. Give 0 to 1, or whole numbers up "
            "to 255, and leave out any transform that normalises."
        )
    as_image(picture).save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue()


def _plain(cell: Any) -> Any:
    """As JSON and Parquet take it."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple | set):
        return [*map(_plain, sorted(cell) if isinstance(cell, set) else cell)]
    pandas = sys.modules.get("pandas")
    return None if pandas and pandas.isna(cell) else cell
