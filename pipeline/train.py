"""Train one configuration: `python -m pipeline.train PARAMS`. It is a search of one trial."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from pipeline import options as flags
from pipeline.system.imports import forgo_widgets
from pipeline.terminal.command import exit_statuses, parse
from vit.backbone.spec import WEIGHT_SHAPING
from vit.errors import InputError
from vit.model_config import ModelConfig, find_model

if TYPE_CHECKING:
    from pipeline.result import Result
    from search_spaces.schema import Request
    from vit.data import Dataset


class Options(flags.RunOptions):
    """Train one configuration. A search's best/params.yaml brings its own data and epochs."""

    params: Path = Field(
        title="PARAMS", description="A YAML file of settings, or a search's folder."
    )
    init: Path | None = Field(
        None,
        title="DIR",
        description="Start from this search's model, also at another --image-size.",
    )


def train(options: Options) -> "Result | None":
    launched = time.monotonic()
    forgo_widgets()
    from pipeline.driver import drive
    from pipeline.inputs.parent import Parent
    from pipeline.record.folder import Folder
    from pipeline.record.opening import record_to_resume
    from pipeline.result import Result
    from search_spaces import read_space
    from search_spaces.dimensions import Choice

    file = (
        find_model(options.params).with_name("params.yaml")
        if options.params.is_dir()
        else options.params
    )
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give a finished search, or a file of settings.")
    request = read_space(str(file))
    for name, entry in request.items():
        if isinstance(entry, str) or entry.varies:
            raise InputError(f"{file}: {name} must be one value. pipeline.search tries several.")
    init = find_model(options.init) if options.init else None
    if init:  # its backbone decides the regime and the images' size
        request = {"backbone": Choice(values=(ModelConfig.read(init).params.backbone,))} | request
    given = options.model_dump(exclude={"params", "init"}, exclude_unset=True)
    parent = Parent.of(file)
    settings = (parent.flags("data" in given) if parent else {}) | given
    settings["out"] = options.out or Path(
        "runs", _folder_name(flags.RunOptions(**settings), bool(init))
    )
    stored = record_to_resume(Folder(settings["out"]))
    if parent and not stored and "data" not in given and "task" not in given:
        settings["objective"] = parent.plan.objective
    search = flags.Options(
        **settings, space=str(file), trials=1, confirm=0, final_epochs=0, no_pruning=True
    )

    def inherit(request: "Request", data: "Dataset") -> "Request":
        goes_on_whole = stored and stored.plan.request.keys() >= {"flip", "dim"}
        own = request if goes_on_whole or not parent else parent.request_for(request, search, data)
        return _with_shape_of(own, init) if init else own

    finished = drive(search, request, launched, inherit, init)
    return Result.of(finished) if finished else None


def _folder_name(search: flags.RunOptions, has_init: bool) -> str:
    """Such as `photos-train-100e-48px-init-seed0`."""
    length = f"-{search.epochs}e" if search.epochs else ""
    size = f"-{search.image_size}px" if search.image_size else ""
    init = "-init" if has_init else ""
    return f"{Path(search.data).stem}-train{length}{size}{init}-seed{search.seed}"


def _with_shape_of(request: "Request", init: Path) -> "Request":
    from search_spaces.dimensions import Choice

    saved = ModelConfig.read(init).params
    values = saved.model_dump(include=WEIGHT_SHAPING)
    fixed = {name: Choice(values=(value,)) for name, value in values.items()}
    for name in fixed.keys() & request.keys():
        if request[name] != fixed[name]:
            raise InputError(f"{name} is {request[name]}, but {fixed[name]} in the --init model.")
    return request | fixed


if __name__ == "__main__":
    with exit_statuses(resumes="train"):
        train(parse(Options, "train"))
