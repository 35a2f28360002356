"""Parquet as Hugging Face writes it: one file, or shards that are named by split."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vit.data.formats.columns import choose_column, split_column, splits_of
from vit.data.labels import label_names
from vit.data.source import Part, Source, Split, some, split_named, with_training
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
        schema = shard.schema_arrow
        columns, splitter = schema.names, split_column(schema.names)
        encoded = [field.name for field in schema if _holds_bytes(field.type)]
        image = choose_column("image", origin, columns, encoded, options.image_column)
        plain = [
            field.name
            for field in schema
            if field.type.num_fields == 0 and field.name not in (*encoded, splitter)
        ]
        label = None
        if options.labelled:
            label = choose_column("label", origin, columns, plain, options.label_column)
        table = shard.read([name for name in (label, splitter) if name is not None])
        labels = [None] * shard.metadata.num_rows if label is None else table[label].to_pylist()

    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    classes = features.get("info", {}).get("features", {}).get(label, {}).get("names") or []
    if len(set(classes)) < len(classes):  # ImageNet has two cranes, a bird and a machine
        classes = [
            f"{name} ({n})" if classes.count(name) > 1 else name for n, name in enumerate(classes)
        ]
    return Part(
        origin=origin,
        images=ImageColumn(file, image),
        labels=label_names(labels, origin, classes),
        # A shard that is named for validation or test is never trained on, whatever it says inside.
        split=splits_of(origin, table[splitter].to_pylist())
        if splitter and split is Split.TRAIN
        else split,
        classes=classes,
    )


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
