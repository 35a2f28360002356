"""A folder of IDX files, plain or gzipped, as MNIST and its relatives are published."""

import gzip
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from vit.data.formats.arrays import read_arrays, unpacked
from vit.data.source import Part, Source
from vit.errors import InputError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def claims(root: Path, file: Path) -> bool:
    return file != root and re.search(r"idx\d-\w+(\.gz)?$", file.name) is not None


def read(source: Source, files: list[Path]) -> list[Part]:
    if len(folders := {file.parent for file in files}) > 1:
        raise InputError(
            f"{source.path} has IDX files in {len(folders)} folders. "
            f"Point --data at one, such as {min(folders)}."
        )
    # torchvision leaves each file both packed and unpacked: one name, read once.
    by_name = {file.name.removesuffix(".gz"): file for file in reversed(files)}
    return read_arrays(source, by_name, lambda name: _array(by_name[name]))


def _array(file: Path) -> np.ndarray:
    try:
        if file.suffix == ".gz":
            with gzip.open(file) as stream, unpacked(stream) as copy:
                content = np.memmap(copy, mode="r").data
        else:
            content = np.memmap(file, mode="r").data
        _, code, rank = struct.unpack_from(">HBB", content)
        shape = struct.unpack_from(f">{rank}I", content, 4)
        return np.frombuffer(content, TYPES[code], offset=4 + 4 * rank).reshape(shape)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error, KeyError, ValueError) as error:
        raise InputError(f"{file} is cut short or is not an IDX file. Fetch it again.") from error
