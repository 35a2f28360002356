"""Parquet as Hugging Face writes it: one file, or shards that are named by split."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vit.data.formats.columns import Columns, Labels, split_column, splits_of
from vit.data.labels import label_names
from vit.data.source import Label, Part, Source, Split, some, split_named, with_training
from vit.errors import InputError


def claims(root: Path, file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def read(source: Source, files: list[Path]) -> list[Part]:
    splits = with_training({file: _split_of(source.path, file) for file in files})
    if others := [file.name for file, split in splits.items() if split is None]:
        source.notes.append(f"Left out shards that name no split: {some(others)}.")

    folders = sorted({file.parent for file, split in splits.items() if split is Split.TRAIN})
    if len(folders) > 1:
        raise InputError(
            f"{source.path} has training shards in several folders, which may be different data "
            f"sets: {some(folders)}. Point --data at one, or move the shards together."
        )
    parts = [
        _read_shard(source, file, split) for file, split in splits.items() if split is not None
    ]
    if len({bool(part.classes) for part in parts}) > 1:
        raise InputError(
            f"Only some shards in {source.path} name their classes, such as "
            f"{next(part.origin for part in parts if part.classes)}. Write them all the same way."
        )
    return parts


@dataclass(frozen=True)
class ImageColumn:
    """Streams a shard's encoded images, so that a shard need not fit in memory."""

    file: Path
    column: str

    def __iter__(self) -> Iterator[bytes]:
        with _opened(self.file) as shard:
            for batch in shard.iter_batches(batch_size=64, columns=[self.column]):
                for cell in batch.column(0).to_pylist():
                    yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def _split_of(root: Path, file: Path) -> Split | None:
    names = reversed(file.relative_to(root).parts)  # the file's name first, then its folders'
    return next((split for name in names if (split := split_named(name)) is not None), None)


def _read_shard(source: Source, file: Path, split: Split) -> Part:
    origin, options = str(file), source.options
    with _opened(file) as shard:
        schema, splitter = shard.schema_arrow, split_column(shard.schema_arrow.names)

        @cache
        def cells(name: str) -> list[Label]:
            return label_names(shard.read([name])[name].to_pylist(), origin, _classes(schema, name))

        columns = Columns(origin, schema.names, cells, options)
        encoded = [field.name for field in schema if _holds_bytes(field.type)]
        image = columns.choose("image", encoded, options.image_column)
        plain = [
            field.name
            for field in schema
            if _holds_labels(field.type)
            and field.name != splitter
            and not field.name.startswith("__index_level_")  # pandas' row numbers
        ]
        labels = Labels("", [None] * shard.metadata.num_rows)
        if options.labelled:
            labels = columns.labels(plain)
        classes = _classes(schema, labels.heading)
        are_classes = classes and not any(isinstance(cell, tuple) for cell in labels.cells)
        group = columns.group_column(plain, labels.heading)
        # A shard that is named for validation or test is never trained on, whatever it says inside.
        splitter = splitter if split is Split.TRAIN else None
        return Part(
            origin=origin,
            images=ImageColumn(file, image),
            labels=labels.cells,
            names=_file_names(shard, image),
            split=splits_of(origin, cells(splitter)) if splitter else split,
            classes=classes or labels.classes,
            heading=None if are_classes else labels.heading,
            groups=columns.groups(group),
            grouped_by=group or "",
        )


def _file_names(shard: pq.ParquetFile, column: str) -> list[str]:
    """Hugging Face keeps them beside the bytes. They serve if each image has its own."""
    kind = shard.schema_arrow.field(column).type
    if not (pa.types.is_struct(kind) and kind.get_field_index("path") >= 0):
        return []
    names = shard.read([f"{column}.path"]).flatten().column(0).to_pylist()
    return names if all(names) and len(set(names)) == len(names) else []


def _classes(schema: pa.Schema, column: str) -> list[str]:
    """As Hugging Face's metadata names them, for a column of classes or of lists of them."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for key in ("info", "features", column):
        about = about.get(key) or {}
    about = about[0] if isinstance(about, list) else about.get("feature", about)
    names = about.get("names") or []
    # ImageNet has two cranes, a bird and a machine.
    counts = Counter(names)
    return [f"{name} ({n})" if counts[name] > 1 else name for n, name in enumerate(names)]


def _holds_labels(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = kind.value_type
        if pa.types.is_floating(kind):  # an embedding, or a box
            return False
    return not (kind.num_fields or _holds_bytes(kind) or pa.types.is_temporal(kind))


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as shard:
            yield shard
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read {file} as Parquet: {str(error).strip().rstrip('.')}. Fetch it again "
            "(in a Git clone, with `git lfs pull`)."
        ) from error
