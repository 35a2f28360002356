"""The flags of `pipeline.search`, which are also its config file's keys and its Python API."""

import re
from pathlib import Path
from typing import Annotated, Any

import tyro
from pydantic import BeforeValidator, Field

from vit.params import Settings


def _seconds(duration: Any) -> Any:
    if not isinstance(duration, str):
        return duration
    number = r"(\d+(?:\.\d+)?)"
    pattern = rf"(?:{number}h(?:ours?|rs?)?)?(?:{number}m(?:in(?:ute)?s?)?)?(?:{number}s(?:ec(?:ond)?s?)?)?"
    match = re.fullmatch(pattern, duration.lower().replace(" ", ""))
    if not (match and duration.strip()):
        raise ValueError("it should be a duration with units, such as 90s, 10m or 1h30m")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def flag(metavar: str) -> Any:
    """tyro passes the text on, so that flags and config files are parsed by the same rules."""
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar=metavar,
        instance_from_str=lambda words: words[0],
        is_instance=lambda value: True,
        str_from_instance=lambda value: ["unset" if value is None else str(value)],
    )


Count = Annotated[int | None, flag("N")]


class DataOptions(Settings):
    data: Annotated[str, flag("NAME|PATH")] = Field(
        "digits",
        description="digits, lines, cifar10, cifar100, mnist, fashion-mnist, svhn, or a path to "
        "class folders, Parquet, npz or IDX files.",
    )
    image_size: Count = Field(None, ge=1, description="Resize images to N x N.")
    limit: Count = Field(None, ge=1, description="Train on at most N images.")
    skip_unreadable: bool = Field(False, description="Leave out images that cannot be decoded.")
    image_column: Annotated[str | None, flag("NAME")] = Field(
        None, description="A table's column of images, if that is ambiguous."
    )
    label_column: Annotated[str | None, flag("NAME")] = Field(
        None, description="A table's column of labels, if that is ambiguous."
    )


class Options(DataOptions):
    """Find the best small Vision Transformer for a set of images, and train it.

    The same command resumes a search. A larger --trials or --time extends it.
    """

    space: Annotated[str, flag("NAME|FILE")] = Field(
        "default", description="What may vary: a preset (default, full) or a YAML file."
    )
    out: Annotated[Path | None, flag("DIR")] = Field(
        None, description="The search's folder. By default runs/DATA-SPACE."
    )
    trials: Count = Field(
        None, ge=1, description="Trials in all. Without --time, 24 on a GPU and 16 on a CPU."
    )
    time: Annotated[float | None, BeforeValidator(_seconds), flag("10m")] = Field(
        None, gt=0, description="Time for the whole command, such as 90s, 10m or 1h30m."
    )
    epochs: Count = Field(
        None, ge=1, description="Epochs of a trial. By default what suits the data and the time."
    )
    final_epochs: Count = Field(
        None,
        ge=0,
        description="Epochs of the final model: by default 4 times a trial's, or what --time "
        "leaves. 0 keeps the best trial's weights.",
    )
    seed: Annotated[int, flag("N")] = Field(
        0, ge=0, lt=2**31, description="Seed of the sampler and of every trial."
    )
    lanes: Count = Field(
        None,
        ge=1,
        le=32,
        description="Trials at once on each GPU, or in all on CPUs. By default what fits.",
    )
    tracking_uri: Annotated[str | None, flag("URI")] = Field(
        None, description="MLflow's store. By default MLFLOW_TRACKING_URI, else ./mlflow.db."
    )
    address: Annotated[str | None, flag("RAY")] = Field(
        None, description="Join this Ray cluster instead of starting a private one."
    )
    dry_run: bool = Field(False, description="Check everything and print the plan. Train nothing.")
