"""Loads a command's data, and checks the command against what its folder holds."""

import filecmp
from dataclasses import replace
from pathlib import Path

from pipeline.options import DataOptions, Options
from pipeline.record.folder import Folder
from pipeline.record.plan import DataFacts, Plan
from search_spaces.schema import Request
from vit.data import Dataset, load
from vit.data.splits import Sampling
from vit.errors import InputError


def load_data(options: DataOptions, sampling: Sampling = "proportional") -> Dataset:
    flags = options.model_dump(include=set(DataOptions.model_fields))
    labelled = flags.pop("task") == "classify"
    data = load(flags.pop("data"), labelled=labelled, sampling=sampling, **flags)
    if data.classes:
        return data
    halves = (0.5,) * data.shape[2]  # a denoiser's images lie in [-1, 1]
    return replace(data, mean=halves, std=halves)


def earlier_plan(
    folder: Folder, options: Options, data: Dataset, request: Request, init: Path | None
) -> Plan | None:
    """The plan of the search that this command resumes, if it does."""
    if not (plan := folder.read_plan()):
        return None
    differences = plan.differences(options, DataFacts.of(data), request)
    if bool(init) != folder.init.exists() or (init and not filecmp.cmp(init, folder.init, False)):
        differences.append("--init: other weights to start from")
    if differences:
        listed = "".join(f"\n  {line}" for line in differences)
        raise InputError(f"{folder.shown} holds another search. Give another --out.{listed}")
    return plan
