"""The formats that --data reads from a path. A new one is a module here and a line in FORMATS."""

from vit.data.formats import folders, idx, npz
from vit.data.source import Part, Source
from vit.errors import InputError

# Whether a file belongs to the format, and the reader of such files. The first match wins.
FORMATS = (
    (idx.claims, idx.read),
    (npz.claims, npz.read),
)


def read(source: Source) -> list[Part]:
    try:
        for claims, reader in FORMATS:
            if files := [file for file in source.files if claims(source.path, file)]:
                return reader(source, files)
        if source.path.is_dir():
            return folders.read(source)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or source.path}: {error.strerror or error}. "
            "Check that it is complete and readable."
        ) from error
    raise InputError(
        f"{source.path} is not a .parquet, .npz or .csv file. "
        "Point --data at one of those, or at a folder; unpack an archive first."
    )
