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
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from vit.data.cache import cache_folder
from vit.data.decode import Picture, as_image
from vit.data.pictures import ROUNDING, as_array, as_picture
from vit.data.program_rows import Row, as_table, is_pandas
from vit.data.source import some
from vit.errors import InputError


class Indexed(Protocol):
    """Such as a pair of arrays, a pandas table, or a data set of torch or Hugging Face."""

    def __getitem__(self, key: Any, /) -> Any: ...


type Data = str | os.PathLike[str] | Indexed | Iterable[Any]
ROWS_AT_ONCE, ROWS_LOOKED_AT = 256, 20


def as_source(data: Data, image_column: str | None = None) -> str:
    """A name or a path stays as it is."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    (home := cache_folder() / "given").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        (folder := Path(scratch, "draft")).mkdir()
        draft = _save(data, image_column, folder)
        with draft.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        if len(list(folder.iterdir())) > 1:  # links, which lead elsewhere from another directory
            digest.update(os.fsencode(Path.cwd()))
        name = draft.rename(draft.with_stem(f"{draft.stem}-{digest.hexdigest()[:6]}")).name
        if not (saved := home / digest.hexdigest()[:16]).exists():  # or it would be decoded again
            folder.rename(saved)
    return str(saved / name)


def _save(data: Data, image_column: str | None, folder: Path) -> Path:
    if arrays := _arrays(data):
        np.savez(file := folder / "arrays.npz", **arrays)
        return file
    table = as_table(data)
    rows = iter(table.rows)
    if not (first := list(islice(rows, ROWS_LOOKED_AT))):
        raise InputError("The data has no images.")
    image, rows = _image_column(first, image_column), chain(first, rows)
    if any(isinstance(row[image], str | os.PathLike) for row in first):
        return _save_paths(rows, image, table.classes, folder / "table.jsonl")
    return _save_images(rows, image, table.classes, folder / "images.parquet")


def _arrays(data: Any) -> dict[str, Any]:
    """Of a stack of images, alone or with plain labels. Nothing for any other data."""
    images, *rest = data if isinstance(data, tuple) and len(data) == 2 else [data]
    if getattr(images, "ndim", 0) < 2 or is_pandas(images):
        return {}
    if not rest:
        return {"x": as_array(images)}
    if is_pandas(labels := rest[0]) or any(isinstance(x, list | tuple | set) for x in labels):
        return {}
    labels = as_array(labels)
    if labels.dtype == object:  # pandas' words, of which some may be missing
        labels = np.array(["" if each is None else each for each in map(_plain, labels)])
    return {"x": as_array(images), "y": labels}


def _image_column(rows: list[Row], asked: str | None) -> str:
    def is_image(cell: object) -> bool:
        if isinstance(cell, str | os.PathLike):
            return os.path.isfile(os.path.expanduser(cell))  # noqa: PTH111, PTH113 (never raises)
        is_picture = hasattr(cell, "getexif") or getattr(cell, "ndim", 0) > 1
        return is_picture or isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)

    fitting = [name for name in rows[0] if any(is_image(row.get(name)) for row in rows)]
    if asked in fitting:
        return str(asked)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"The images could be in any of {some(fitting)}. Give image_column.")
    cells = some(f"{name}={str(cell)[:60]!r}" for name, cell in rows[0].items())
    raise InputError(
        f"The first row ({cells}) holds no image, and names no file. Paths count from {Path.cwd()}."
    )


def _save_paths(
    rows: Iterable[Row], image: str, classes: Mapping[str, Sequence[str]], file: Path
) -> Path:
    """Paths stay as they are written, since they may name splits or groups. Links beside the
    table lead them to their files.
    """
    linked = set()
    with file.open("w") as lines:
        for row in rows:
            cells = {str(name): _plain(cell) for name, cell in row.items()}
            if cells[str(image)]:
                path = Path(row[image]).expanduser()
                path = path.absolute() if path.parts[0].startswith(".") else path
                cells[str(image)] = str(path)
                linked |= set() if path.is_absolute() else {path.parts[0]}
            for name in classes.keys() & cells.keys():
                cells[name] = _named(cells[name], classes[name])
            print(json.dumps(cells, default=str), file=lines)
    for name in linked:
        file.with_name(name).symlink_to(Path(name).absolute())
    return file


def _named(label: Any, classes: Sequence[str]) -> Any:
    if isinstance(label, list):
        return [_named(each, classes) for each in label]
    return classes[label] if isinstance(label, int) and 0 <= label < len(classes) else label


def _save_images(
    rows: Iterator[Row], image: str, classes: Mapping[str, Sequence[str]], file: Path
) -> Path:
    """As Hugging Face would."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # The images wait in a mapped file, since they need not fit in memory.
    kind, others = pa.struct({"bytes": pa.binary(), "path": pa.string()}), list[Row]()
    with pa.ipc.new_file(file.with_suffix(".arrow"), pa.schema({"image": kind})) as waiting:
        for batch in batched(rows, ROWS_AT_ONCE, strict=False):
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
    file.with_suffix(".arrow").unlink()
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
    if kind in "fb" and low > -ROUNDING and high < 1 + ROUNDING:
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
