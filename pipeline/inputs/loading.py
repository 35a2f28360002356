"""Reads all that a command names, and checks it against what its folder holds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path

import numpy as np

from pipeline.inputs.backbones import (
    Say,
    available_defaults,
    finetuning,
    implied_by,
    is_default,
    open_sources,
    suits_backbone,
    takes_backbone,
    with_flag,
)
from pipeline.inputs.starting_model import StartingModel
from pipeline.options import DataOptions, Options
from pipeline.planning.devices import Devices
from pipeline.planning.finetune import Finetune
from pipeline.planning.planner import REGIMES, BeyondLimits, Problem, make_plan
from pipeline.planning.scratch import Scratch
from pipeline.record.folder import Folder
from pipeline.record.opening import open_record, record_to_resume
from pipeline.record.plan import DataFacts, Plan
from pipeline.record.record import Record
from pipeline.record.trial import ranked
from search_spaces.schema import Request, backbones_in
from search_spaces.space import Values
from vit.backbone.hub import Unavailable
from vit.backbone.source import Source, own_model
from vit.backbone.spec import Backbone
from vit.data import Dataset, load
from vit.data.loading import name_of
from vit.errors import InputError
from vit.shapes import PixelRange
from vit.tasks import load_spec

WARM_STARTS = 4

Inherit = Callable[[Request, Dataset], Request]  # what `train` keeps of a request, on its data


@dataclass(frozen=True)
class Inputs:
    folder: Folder
    data: Dataset
    problem: Problem
    sources: dict[Backbone, Source]  # of the weights that the folder should hold a copy of
    seen: np.ndarray | None  # hashes of the images that any of them has trained on

    def record(self) -> Record | None:
        """Of the search that this command resumes, if it does."""
        if not (record := record_to_resume(self.folder)):
            return None
        asked = self.problem
        differences = record.plan.differences(
            asked.options, asked.data, asked.request, asked.init, asked.backbones
        )
        if differences:
            listed = "".join(f"\n  {line}" for line in differences)
            raise InputError(
                f"{self.folder.shown} holds another search. Give another --out.{listed}"
            )
        return record


def read_inputs(
    options: Options,
    request: Request,
    inherit: Inherit | None,
    init: Path | None,
    say: Say,
    loaded: Dataset | None = None,
) -> Inputs:
    """`init` is a saved model that every trial starts from. `loaded` stands for --data."""
    folder = Folder(options.out or _default_out(options))
    stored = record_to_resume(folder)  # refuses a folder of the user's before the data is read

    def read(request: Request) -> Inputs:
        request = with_flag(request, options)
        return _read(options, folder, stored, request, inherit, init, say, loaded)

    if options.backbone or not is_default(options):
        return read(request)
    if stored:  # it goes on as it began
        return read(finetuning(list(stored.plan.backbones)) if stored.plan.backbones else request)
    if not suits_backbone(options, loaded):
        return read(request)
    try:
        inputs = read(finetuning(available_defaults(say)))
        make_plan(inputs.problem, Devices(gpu=False))
        return inputs
    except BeyondLimits:
        cause = "No backbone is within --max-params and --max-flops."
    except Unavailable as error:
        cause = f"{error} Then search with another --out."
    inputs = read(request)
    return replace(inputs, problem=replace(inputs.problem, fallback=cause))


def load_data(
    options: DataOptions,
    for_backbone: bool = False,
    stored: Plan | None = None,
    pixel_range: PixelRange | None = None,
) -> Dataset:
    """A `stored` search reads and cuts it as it did. `pixel_range` is a starting model's."""
    flags = options.model_dump(include=set(DataOptions.model_fields) - {"data", "task"})
    if stored:
        flags |= {"sampling": stored.sampling, "pixel_range": stored.pixel_range}
        flags["group"] = options.group or stored.source.group
    if pixel_range:
        flags["pixel_range"] = pixel_range
    task = _named_task(options, stored)
    reads = load_spec(task).reads if task else None
    return load(options.data, task=reads, for_backbone=for_backbone, **flags)


def _named_task(options: DataOptions, stored: Plan | None) -> str | None:
    return options.task or (stored.source.task if stored else None)


def _read(
    options: Options,
    folder: Folder,
    stored: Record | None,
    request: Request,
    inherit: Inherit | None,
    init: Path | None,
    say: Say,
    loaded: Dataset | None,
) -> Inputs:
    if loaded and options.task and load_spec(options.task).reads != loaded.task:
        raise InputError(f"This data was loaded for {loaded.task}. Give the task to vit.data.load.")
    regime = REGIMES[Finetune.name if backbones_in(request) else Scratch.name]
    if regime.is_pretrained and not takes_backbone(options.task):
        raise InputError(f"--task {options.task} cannot start from a backbone.")
    named = {} if init else open_sources(request, stored, say)
    plan = stored.plan if stored else None
    saved = own_model(init) if init else None
    pixel_range = saved.config.pixel_range if saved else None
    data = loaded or load_data(options, regime.is_pretrained, plan, pixel_range)
    request = inherit(request, data) if inherit else request

    backbones = {name: source.backbone(data.shape) for name, source in named.items()}
    sources = {backbones[name]: source for name, source in named.items()}
    first = saved.backbone(data.shape, is_init=True) if saved else None
    sources |= {first: saved} if first and saved else {}
    own = [source.file for source in sources.values() if source.converted is None]
    start = StartingModel.of(own, data) if own else None
    if start and (not stored or stored.plan.leaves_out_seen):
        data = start.without_seen(data)
    validates = not (start and start.has_seen_validation(data))
    if not (validates or init):
        raise InputError(
            "The backbone has trained on these validation images, so they could not choose among "
            "trials. Give other data, or train it on with python -m pipeline.train --init."
        )
    problem = Problem(
        options,
        DataFacts.of(data, _named_task(options, plan)),
        request,
        warm_starts=_best_settings(options.warm_start) if options.warm_start and not stored else (),
        init=first,
        backbones=backbones,
        implied={name: implied_by(source) for name, source in named.items()},
        validates=validates,
        regime=regime,
    )
    return Inputs(folder, data, problem, sources, start.seen if start else None)


def _default_out(options: Options) -> Path:
    """It is named after the data. A search that lies inside renamed data keeps its name."""
    space, source = Path(options.space).stem, DataOptions.of(options).data
    named = Path("runs", f"{name_of(options.data)}-{space}")
    for other in () if named.exists() else sorted(named.parent.glob(f"*-{escape(space)}")):
        with suppress(InputError):
            record = open_record(other)
            was = record.locations()
            if was.data != source and was.data_from(record.folder.path) == source:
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
