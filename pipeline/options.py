"""The flags of `pipeline.search`, which are also its config file's keys and its Python API."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from vit.params import Settings
from vit.tasks import TASK_NAMES, load_spec


def parse_duration(duration: Any) -> Any:
    if not isinstance(duration, str):
        return duration
    units = ("h(?:ours?|rs?)?", "m(?:in(?:ute)?s?)?", "s(?:ec(?:ond)?s?)?")
    pattern = "".join(rf"(?:(\d+(?:\.\d+)?){unit})?" for unit in units)
    match = re.fullmatch(pattern, duration.lower().replace(" ", ""))
    if not (match and duration.strip()):
        raise ValueError("it should be a duration with units, such as 90s, 10m or 1h30m")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _quantity(text: Any) -> Any:
    """`1.5M` is 1.5e6."""
    powers = {"k": "e3", "m": "e6", "g": "e9", "b": "e9"}
    return text[:-1] + powers[text[-1].lower()] if str(text)[-1:].lower() in powers else text


def _several(texts: Any) -> Any:
    return [texts] if isinstance(texts, str) else texts


Lower = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
Name = BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)
Quantity = Annotated[float | None, BeforeValidator(_quantity)]


class ReadingOptions(Settings):
    """How files become labelled images."""

    skip_unreadable: bool = Field(False, description="Leave out images that cannot be decoded.")
    image_column: str | None = Field(
        None, title="NAME", description="A table's column of images, if that is ambiguous."
    )
    label_column: str | None = Field(
        None, title="NAME", description="A table's column of labels, if that is ambiguous."
    )
    group: str | None = Field(
        None,
        title="COLUMN|REGEX|none",
        min_length=1,
        description="Which images belong together, and so stay in one split. By default "
        "near-copies, or those that share a column such as patient_id.",
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(_several)] = Field(
        (), title="GLOB", description="Leave out these files, such as '*.png'. It may be repeated."
    )


class DataOptions(ReadingOptions):
    data: Annotated[str, Name] = Field(
        "digits",
        title="NAME|PATH",
        description="digits, lines, cifar10, cifar100, mnist, fashion-mnist, svhn, or a path to "
        "class folders, a table of labels, or Parquet, npz or IDX files.",
    )
    task: Annotated[str | None, Lower] = Field(
        None,
        title="|".join(TASK_NAMES),
        description="What the model learns to do. By default, what the labels show.",
    )
    image_size: int | None = Field(None, ge=1, description="Resize images to N x N.")
    limit: int | None = Field(None, ge=1, description="Train on at most N images.")

    @field_validator("task")
    @staticmethod
    def _task_exists(task: str | None) -> str | None:
        if task not in (None, *TASK_NAMES):
            raise ValueError(f"it should be {' or '.join(TASK_NAMES)}")
        return task

    @field_validator("data")
    @staticmethod
    def _name_in_any_case(data: str) -> str:
        from vit.data.named import NAMED_SETS

        return data.lower() if data.lower() in NAMED_SETS and not Path(data).exists() else data

    @staticmethod
    def of(options: "DataOptions") -> "DataOptions":
        """Only these flags, with a path that holds from any working directory."""
        from vit.data.named import NAMED_SETS

        values = options.model_dump(include=set(DataOptions.model_fields))
        if options.data not in NAMED_SETS:
            values["data"] = str(Path(options.data).expanduser().absolute())
        return DataOptions(**values)


class RunOptions(DataOptions):
    out: Path | None = Field(
        None, title="DIR", description="The folder for results. By default a new one under runs/."
    )
    epochs: int | None = Field(
        None, ge=1, description="Epochs of a trial. By default set by the data and the time."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of the sampler and of every trial.")
    tracking_uri: str | None = Field(
        None,
        title="URI",
        description="MLflow's store. By default MLFLOW_TRACKING_URI, else ./mlflow.db.",
    )
    experiment: str | None = Field(
        None,
        title="NAME",
        description="An MLflow experiment, which searches may share. By default "
        "MLFLOW_EXPERIMENT_NAME, else one for this search alone.",
    )
    address: str | None = Field(
        None, title="RAY", description="Join this Ray cluster instead of starting a private one."
    )
    quiet: bool = Field(False, description="Print only what goes wrong.")
    dry_run: bool = Field(False, description="Check everything and print the plan. Train nothing.")


class Options(RunOptions):
    """Find the best small Vision Transformer for a set of images, and train it.

    The same command resumes a search. A larger --trials or --time extends it.
    """

    space: Annotated[str, Name] = Field(
        "default",
        title="NAME|FILE",
        description="What may vary: a preset, such as finetune or scratch, or a YAML file.",
    )
    backbone: Annotated[str | None, Name] = Field(
        None,
        title="NAME|PATH",
        description="Weights to start from: a timm ViT, a safetensors file or a search's folder.",
    )
    trials: int | None = Field(
        None, ge=1, description="Trials in all. Without --time, 24 on a GPU and 8 or 12 on a CPU."
    )
    time: Annotated[float | None, BeforeValidator(parse_duration)] = Field(
        None, title="10m", gt=0, description="Time for the whole command: 90s, 10m, 1h30m."
    )
    confirm: int = Field(
        3,
        title="SEEDS",
        ge=0,
        le=100,
        description="Repeats, with dropping and without, to test whether it helps; 0 skips that.",
    )
    final_epochs: int | None = Field(
        None,
        ge=0,
        description="Epochs of the final model: by default more than a trial's, or what --time "
        "leaves. 0 keeps the best trial's weights.",
    )
    objective: Annotated[str | None, Lower] = Field(
        None,
        title="clean|robust|balanced",
        description="Plain accuracy, its mean with accuracy on partly hidden images, or the "
        "mean of the classes. By default clean, but balanced if a class is rare.",
    )
    equal: Annotated[Literal["epochs", "compute"] | None, Lower] = Field(
        None,
        title="epochs|compute",
        description="What all trials get the same of. By default epochs, but compute for "
        "fine-tuning under --time.",
    )
    no_pruning: bool = Field(
        False, description="Train every trial to its end, to compare them all."
    )
    max_params: Quantity = Field(None, gt=0, description="The most weights a model may have: 500k.")
    max_flops: Quantity = Field(None, gt=0, description="The most FLOPs for one image: 50M.")
    warm_start: Path | None = Field(
        None, title="DIR", description="Begin with the best settings of this other search."
    )
    lanes: int | None = Field(
        None,
        ge=1,
        le=32,
        description="Trials at once on each GPU, or in all on CPUs. By default what fits.",
    )

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.confirm == 1:
            raise ValueError("--confirm needs 2 seeds or more to tell luck from effect, or 0")
        if self.objective and (fault := objective_fault(self.objective, self.task)):
            raise ValueError(fault)
        return self


def objective_fault(objective: str, task: str | None) -> str | None:
    """While the task is unknown, any task's objective may do."""
    tasks = [task] if task else TASK_NAMES
    known = dict.fromkeys(name for each in tasks for name in load_spec(each).objectives)
    if objective in known:
        return None
    given = f"with --task {task} " if task else ""
    return f"--objective is {objective!r}, but {given}it should be {' or '.join(known)}"
