"""Reads all that a command names, and checks it against what its folder holds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from pipeline.inputs.starting_model import StartingModel
from pipeline.options import DataOptions, Options
from pipeline.planning.planner import Problem
from pipeline.record.folder import Folder
from pipeline.record.opening import open_record, record_to_resume
from pipeline.record.plan import DataFacts
from pipeline.record.record import Record
from pipeline.record.trial import ranked
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.data import Dataset, load
from vit.data.splits import Sampling
from vit.errors import InputError
from vit.tasks import load_spec

WARM_STARTS = 4

RequestFor = Callable[[Dataset], Request]  # what `train` inherits depends on its data


@dataclass(frozen=True)
class Inputs:
    folder: Folder
    data: Dataset
    start: StartingModel | None
    problem: Problem

    def record(self) -> Record | None:
        """Of the search that this command resumes, if it does."""
        if not (record := record_to_resume(self.folder)):
            return None
        asked = self.problem
        differences = record.plan.differences(
            asked.options, asked.data, asked.request, asked.backbone
        )
        if differences:
            listed = "".join(f"\n  {line}" for line in differences)
            raise InputError(
                f"{self.folder.shown} holds another search. Give another --out.{listed}"
            )
        return record


def read_inputs(options: Options, request_for: RequestFor, init: Path | None) -> Inputs:
    """`init` is a saved model that every trial starts from."""
    if options.out:
        record_to_resume(Folder(options.out))  # refuses a folder of the user's at once
    data = load_data(options)
    folder = Folder(options.out or _default_out(options, data))
    stored = record.plan if (record := record_to_resume(folder)) else None
    if stored and stored.sampling != "proportional" and options.limit:
        data = load_data(options, stored.sampling)
    request, start = request_for(data), StartingModel.of(init, data) if init else None
    if start and (not stored or stored.leaves_out_seen):
        data = start.without_seen(data)
    problem = Problem(
        options,
        DataFacts.of(data, options.task),
        request,
        warm_starts=_best_settings(options.warm_start) if options.warm_start and not stored else (),
        backbone=start.backbone if start else None,
        validates=not (start and start.has_seen_validation(data)),
    )
    return Inputs(folder, data, start, problem)


def load_data(options: DataOptions, sampling: Sampling = "proportional") -> Dataset:
    flags = options.model_dump(include=set(DataOptions.model_fields) - {"data", "task"})
    labelled = load_spec(options.task).needs_labels
    return load(options.data, labelled=labelled, sampling=sampling, **flags)


def _default_out(options: Options, data: Dataset) -> Path:
    """It is named after the data. A search that lies inside renamed data keeps its name."""
    space, source = Path(options.space).stem, DataOptions.of(options).data
    named = Path("runs", f"{data.name}-{space}")
    for other in () if named.exists() else sorted(named.parent.glob(f"*-{escape(space)}")):
        with suppress(InputError):
            record = open_record(other)
            is_moved_here = record.locations().data_from(record.folder.path) == source
            if is_moved_here and record.plan.data.fingerprint == data.fingerprint:
                return other
    return named


def _best_settings(search: Path) -> tuple[Values, ...]:
    record = open_record(search)
    summary, trials = record.summary(), record.trials()
    completed = [t for t in trials if t.stage == "search" and t.outcome == "completed"]
    if not (completed or summary):
        raise InputError(f"--warm-start {search} has no completed trial yet.")
    winner = [trials[summary.best.trial]] if summary else []  # it may be a control
    return tuple(trial.params.model_dump() for trial in [*winner, *ranked(completed)][:WARM_STARTS])
