"""The formats that --data reads from a path. A new one is a module here and a name in FORMATS."""

import errno

from vit.data.files import SUFFIXES
from vit.data.formats import file_names, folders, idx, npz, other_tables, parquet, table
from vit.data.source import NoTable, Part, Source, some
from vit.errors import InputError

# Each has `claims(root, file)` and `read(source, claimed files)`. The first that claims a file
# reads the source; a folder that none claims holds class folders.
WITH_COLUMNS = (table, parquet)
FORMATS = (*WITH_COLUMNS, idx, npz)


def read(source: Source) -> list[Part]:
    try:
        return _read(source)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # from unpacking into the cache, which reports it
        raise InputError(
            f"Cannot read {error.filename or source.path}: {error.strerror or error}. "
            "Check that it is complete and readable."
        ) from error


def _read(source: Source) -> list[Part]:
    for kind in FORMATS:
        if files := [file for file in source.files if kind.claims(source.path, file)]:
            break
    names_columns = source.options.image_column or source.options.label_column
    if names_columns and not files and source.path.is_dir():
        kind, files = table, other_tables.find(source)
    if names_columns and not (files and kind in WITH_COLUMNS):
        raise NoTable(
            f"{source.path} has no Parquet file or table for --image-column and "
            "--label-column to choose from. Drop them, or point --data at the table."
        )
    if not files and source.path.is_dir():
        return _read_folder(source)
    if not files:
        raise InputError(
            f"{source.path} is not a .parquet, .npz, .csv, .tsv, .txt or .jsonl file. "
            "Point --data at one of those, or at a folder; unpack an archive first."
        )

    images = [file for file in source.files if file.suffix.lower() in SUFFIXES]
    rivals = {file.parent for file in images} if source.options.labelled else images
    if kind is not table and len(rivals) > 1:
        raise InputError(
            f"{source.path} holds both folders of images and {some(f.name for f in files)}. "
            "Point --data at the one to use, or move the other away."
        )
    return kind.read(source, files)


def _read_folder(source: Source) -> list[Part]:
    """The labels are in its folders' names or, failing that, in any table or the files' names."""
    notes = list(source.notes)
    try:
        parts = folders.read(source)
    except folders.NoClassFolders:
        source.notes[:] = notes
        if tables := other_tables.find(source):
            return table.read(source, tables)
        if parts := file_names.read(source):
            return parts
        raise
    if source.options.labelled:
        other_tables.refuse_rival(source, parts)
    return parts
