"""Reads safetensors files, with errors that can be trusted. No torch."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

MISSING_OR_DAMAGED = (FileNotFoundError, SafetensorError)
FLOAT_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def read_arrays(path: Path | str, prefix: str = "") -> dict[str, np.ndarray]:
    """Those whose names begin with `prefix`."""
    with _open(Path(path)) as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(prefix)}


def read_floats(path: Path) -> dict[str, np.ndarray]:
    """All that are floats, as float32. NumPy has no bf16, which is the top half of a float32."""
    arrays = {}
    for name, tensor in deserialize(path.read_bytes()):
        if tensor["dtype"] == "BF16":
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif tensor["dtype"] in FLOAT_TYPES:
            values = np.frombuffer(tensor["data"], FLOAT_TYPES[tensor["dtype"]])
        else:
            continue
        arrays[name] = values.astype(np.float32, copy=False).reshape(tensor["shape"])
    return arrays


def read_arrays_if_whole(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """Empty if the file is missing or damaged."""
    with suppress(*MISSING_OR_DAMAGED):
        return read_arrays(path, prefix)
    return {}


def read_metadata(path: Path | str) -> dict[str, str]:
    with _open(Path(path)) as file:
        return file.metadata() or {}


def _open(path: Path) -> Any:
    """safetensors calls every file that it cannot open missing, even for too many open files."""
    try:
        return safe_open(path, "numpy")
    except FileNotFoundError:
        pass
    path.open("rb").close()  # raises the true cause
    raise OSError(f"{path} could not be opened")
