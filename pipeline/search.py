"""Run, resume or extend a search: `python -m pipeline.search`, or `search(data, ...)`."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, overload

from pipeline.options import DataOptions, Options
from pipeline.system.imports import forgo_widgets
from pipeline.terminal.command import exit_statuses, parse, validated
from vit.errors import InputError

if TYPE_CHECKING:
    from pipeline.result import Result
    from vit.data import Dataset
    from vit.data.in_memory import Data

__all__ = ["Options", "search"]

SpaceLike = str | Path | Mapping[str, Any]


@overload
def search(
    data: "Data | Dataset" = ...,
    *,
    time: str | float | None = ...,
    space: SpaceLike = ...,
    out: str | Path | None = ...,
    quiet: bool = ...,
    dry_run: Literal[False] = ...,
    **flags: Any,
) -> "Result": ...
@overload
def search(data: "Data | Dataset | Options" = ..., **flags: Any) -> "Result | None": ...
def search(data: "Data | Dataset | Options" = "digits", **flags: Any) -> "Result | None":
    """Find the best small ViT for `data`. The keywords are the command's flags, as in `Options`.

    `data` is a path, a pandas table of paths and labels, `(images, labels)`, a data set of torch
    or Hugging Face, or the result of `vit.data.load`. `time` is such as "10m", or seconds. `space`
    is a preset, a file or a dict.

    Returns None after a dry run. Raises `InputError`, `SearchFailed` or `Interrupted`.
    """
    launched = monotonic()
    forgo_widgets()
    from pipeline.driver import drive  # late: --help and bad flags answer at once
    from pipeline.result import Result
    from search_spaces.schema import read_space, space_from
    from vit.data import Dataset
    from vit.data.in_memory import as_source

    if isinstance(data := flags.pop("options", data), Options):
        flags = data.model_dump(exclude={"data"}, exclude_unset=True) | flags
        data = data.data
    request = space_from(space) if isinstance(space := flags.get("space"), Mapping) else None
    if request:  # named for the default folder, so that the same call resumes
        flags["space"] = "space-" + hashlib.sha256(repr(request).encode()).hexdigest()[:6]
    options = validated(Options, flags)  # before any data is saved

    loaded = data if isinstance(data, Dataset) else None
    if loaded and (given := flags.keys() & DataOptions.model_fields.keys() - {"task"}):
        raise InputError(f"This data is loaded already. Give {min(given)} to vit.data.load.")
    if isinstance(data, Dataset):  # so that `train` and `evaluate` read it alike
        flags = {**data.flags, **flags, "data": data.source or data.name}
    else:
        flags["data"] = as_source(data, options.image_column)
    options = validated(Options, flags)
    finished = drive(options, request or read_space(options.space), launched, loaded=loaded)
    return Result.of(finished) if finished else None


if __name__ == "__main__":
    with exit_statuses(resumes="search"):
        search(parse(Options, "search"))
