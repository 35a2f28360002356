"""Derives a search's plan from its data, its device and its time."""

import math
from dataclasses import asdict
from pathlib import Path

from pipeline.options import DataOptions, Options
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import DataFacts, Plan
from pipeline.record.trial import ranked
from pipeline.stages.asha import rungs_for
from pipeline.stages.schedule import Pace, choose_schedule
from search_spaces.dimensions import Choice
from search_spaces.fitting import fit_space, patch_sizes_near
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.data import Dataset
from vit.errors import InputError
from vit.training.defaults import WIDTHS, suited_denoising, suited_regularisation, suited_size

FINE_EPOCHS = 1_600  # of the baseline; with less time, 256 tokens would starve the final model
MOST_DENOISED = 256  # values that one of 64 tokens can carry through; more call for finer patches
WARM_STARTS = 4


def make_plan(
    options: Options, data: Dataset, request: Request, gpu: bool, pace: Pace | None = None
) -> Plan:
    images, (height, width, _) = len(data.train), data.shape
    defaults = suited_size(images, height * width, gpu, pace.images if pace else math.inf)
    fine = gpu and (not pace or pace.images >= FINE_EPOCHS * images)
    if not data.classes:
        defaults |= suited_denoising(defaults["batch_size"], height * width, gpu)
        if math.prod(data.shape) / 64 > MOST_DENOISED:
            defaults["patch_size"], fine = patch_sizes_near(data.shape, 256)[0], True
    schedule = choose_schedule(options, data, defaults["batch_size"], gpu, pace)

    searched, epochs = dict(request), schedule.epochs
    if data.classes:
        defaults |= suited_regularisation(epochs, epochs * max(images // defaults["batch_size"], 1))
        defaults["flip"] = bool(data.mirror_safe)
        if data.mirror_safe is None and any(map(_varies, request.values())):
            # Nobody has told us which changes keep the labels of a user's own images.
            searched.setdefault("augment", Choice(values=("vary", "none")))
    warm_starts = _best_settings(options.warm_start) if options.warm_start else []

    def plan_at(dim: int) -> Plan:
        return Plan(
            source=DataOptions.of(options),
            data=DataFacts.of(data),
            request=request,
            space=fit_space(searched, data.shape, defaults | {"dim": dim}, fine),
            warm_starts=warm_starts,
            trials=24 if gpu else 12,
            **asdict(schedule),
            sampling="proportional",
            normalisation=(data.mean, data.std),
            rungs=() if options.no_pruning else rungs_for(epochs),
            **options.model_dump(include=set(Plan.FLAGS) - {"epochs"}),
        )

    # Under limits, narrow the default width until the usual depth fits, or else until any does.
    narrower = [dim for dim in WIDTHS if dim < defaults["dim"] and "heads" not in request]
    plans = [plan_at(dim) for dim in [defaults["dim"], *narrower]]
    usual = (plan for plan in plans if plan.allows(plan.space.params(plan.space.nearest({}))))
    if plan := next(usual, None) or next((plan for plan in plans if plan.starting_points()), None):
        return plan
    least = plans[-1].cost(plans[-1].space.params(plans[-1].space.smallest()))
    raise InputError(
        "No model in the space is within --max-params and --max-flops. The smallest has "
        f"{least.weights:,} weights and {least.flops:,} FLOPs."
    )


def _best_settings(path: Path) -> list[Values]:
    folder = Folder(path)
    folder.open_plan()
    trials, summary = Journal(folder.journal).trials(), folder.read_summary()
    completed = [t for t in trials if t.stage == "search" and t.outcome == "completed"]
    if not (completed or summary):
        raise InputError(f"--warm-start {path} has no completed trial yet.")
    winner = [trials[summary.best.trial]] if summary else []  # it may be the leader's control
    return [trial.params.model_dump() for trial in [*winner, *ranked(completed)][:WARM_STARTS]]


def _varies(entry: object) -> bool:
    return not isinstance(entry, Choice) or entry.varies
