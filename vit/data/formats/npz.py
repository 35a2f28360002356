"""NumPy's npz, as Keras and MedMNIST save it."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from vit.data.formats.arrays import read_arrays
from vit.data.source import Part, Source, some
from vit.errors import InputError


def claims(root: Path, file: Path) -> bool:
    return file.suffix.lower() == ".npz" and root in (file, file.parent)


def read(source: Source, files: list[Path]) -> list[Part]:
    if len(files) > 1:
        names = some(file.name for file in files)
        raise InputError(f"{source.path} holds several npz files: {names}. Point --data at one.")
    try:
        with files[0].open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {files[0]}: {error}. "
            "Save it again with numpy.savez, as arrays of numbers or text, not of objects."
        ) from error
    return read_arrays(source, arrays)
