"""The formats that --data reads from a path. A new one is a module here and a name in FORMATS."""

import errno

from vit.data.files import SUFFIXES
from vit.data.formats import folders, idx, npz, parquet, table
from vit.data.source import Part, Source, some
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
    if (source.options.image_column or source.options.label_column) and not (
        files and kind in WITH_COLUMNS
    ):
        raise InputError(
            f"{source.path} has no Parquet file or labels.csv for --image-column and "
            "--label-column to choose from. Drop them, or point --data at the table."
        )
    if not files and source.path.is_dir():
        return folders.read(source)
    if not files:
        raise InputError(
            f"{source.path} is not a .parquet, .npz or .csv file. "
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
