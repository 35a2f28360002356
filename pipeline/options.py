"""The flags of `pipeline.search`, which are also its config file's keys and its Python API."""

import re
from pathlib import Path
from typing import Annotated, Any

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


class DataOptions(Settings):
    data: str = Field(
        "digits",
        title="NAME|PATH",
        description="digits, lines, cifar10, cifar100, mnist, fashion-mnist, svhn, or a path to "
        "class folders, Parquet, npz or IDX files.",
    )
    image_size: int | None = Field(None, ge=1, description="Resize images to N x N.")
    limit: int | None = Field(None, ge=1, description="Train on at most N images.")
    skip_unreadable: bool = Field(False, description="Leave out images that cannot be decoded.")
    image_column: str | None = Field(
        None, title="NAME", description="A table's column of images, if that is ambiguous."
    )
    label_column: str | None = Field(
        None, title="NAME", description="A table's column of labels, if that is ambiguous."
    )


class Options(DataOptions):
    """Find the best small Vision Transformer for a set of images, and train it.

    The same command resumes a search. A larger --trials or --time extends it.
    """

    space: str = Field(
        "default",
        title="NAME|FILE",
        description="What may vary: a preset (default, full) or a YAML file.",
    )
    out: Path | None = Field(
        None, title="DIR", description="The search's folder. By default runs/DATA-SPACE."
    )
    trials: int | None = Field(
        None, ge=1, description="Trials in all. Without --time, 24 on a GPU and 16 on a CPU."
    )
    time: Annotated[float | None, BeforeValidator(_seconds)] = Field(
        None,
        title="10m",
        gt=0,
        description="Time for the whole command, such as 90s, 10m or 1h30m.",
    )
    epochs: int | None = Field(
        None, ge=1, description="Epochs of a trial. By default what suits the data and the time."
    )
    final_epochs: int | None = Field(
        None,
        ge=0,
        description="Epochs of the final model: by default 4 times a trial's, or what --time "
        "leaves. 0 keeps the best trial's weights.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of the sampler and of every trial.")
    lanes: int | None = Field(
        None,
        ge=1,
        le=32,
        description="Trials at once on each GPU, or in all on CPUs. By default what fits.",
    )
    tracking_uri: str | None = Field(
        None,
        title="URI",
        description="MLflow's store. By default MLFLOW_TRACKING_URI, else ./mlflow.db.",
    )
    address: str | None = Field(
        None, title="RAY", description="Join this Ray cluster instead of starting a private one."
    )
    dry_run: bool = Field(False, description="Check everything and print the plan. Train nothing.")
