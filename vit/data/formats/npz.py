"""NumPy's npz, as Keras and MedMNIST save it."""

import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from vit.data.formats.arrays import read_arrays, unpacked
from vit.data.source import Part, Source, some
from vit.errors import InputError


def claims(root: Path, file: Path) -> bool:
    return file.suffix.lower() == ".npz" and root in (file, file.parent)


def read(source: Source, files: list[Path]) -> list[Part]:
    if len(files) > 1:
        names = some(file.name for file in files)
        raise InputError(f"{source.path} holds several npz files: {names}. Point --data at one.")
    try:
        with zipfile.ZipFile(files[0]) as archive:
            arrays = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            return read_arrays(source, arrays, partial(_array, archive))
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {files[0]}: {error}. "
            "Save it again with numpy.savez, as arrays of numbers or text, not of objects."
        ) from error


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member, unpacked(member) as file:
        return np.lib.format.open_memmap(file, mode="r")  # refuses objects: nothing is unpickled
