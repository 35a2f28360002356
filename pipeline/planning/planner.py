"""Derives a search's plan from its data, its devices and its time."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

from pipeline.options import DataOptions, Options
from pipeline.planning.devices import Devices
from pipeline.planning.regime import Conditions, Regime
from pipeline.planning.schedule import (
    Schedule,
    fit_schedule,
    images_a_trial,
    require_room,
    rungs_for,
)
from pipeline.planning.scratch import Scratch
from pipeline.record.plan import DataFacts, Plan
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.backbone.spec import Backbone
from vit.engine.sharing import default_threads
from vit.errors import InputError

REGIMES: dict[str, Regime] = {Scratch.name: Scratch()}


@dataclass(frozen=True)
class Problem:
    """What a new search is asked to do."""

    options: Options
    data: DataFacts
    request: Request
    warm_starts: tuple[Values, ...] = ()
    backbone: Backbone | None = None
    validates: bool = True
    regime: Regime = REGIMES[Scratch.name]


class Throughput(NamedTuple):
    """Of the first trial's model on one device, and for how long all stages may train."""

    images_a_second: float
    seconds: float


def make_plan(problem: Problem, devices: Devices, throughput: Throughput | None = None) -> Plan:
    options, regime = problem.options, problem.regime
    affordable = throughput.images_a_second * throughput.seconds if throughput else math.inf
    conditions = Conditions(problem.data, devices.gpu, affordable)
    schedule = _schedule(problem, conditions, devices)
    plans = [
        Plan(
            source=DataOptions.of(options),
            data=problem.data,
            regime=regime.name,
            backbone=problem.backbone,
            validates=problem.validates,
            request=problem.request,
            space=space,
            trials=regime.trials(conditions),
            **asdict(schedule),
            rungs=() if options.no_pruning else rungs_for(schedule.epochs),
            **options.model_dump(include=set(Plan.FLAGS) - {"epochs"}),
        ).starting_near([*problem.warm_starts, *regime.starting_points(space)])
        for space in regime.spaces(problem.request, conditions, schedule.epochs)
    ]
    plan = _largest_within_limits(plans)
    if plan.space.varied:
        return plan
    params = plan.first_params  # the only trial, so it may have all the cores
    return plan.replace(threads=default_threads(params, plan.cost(params), devices.threads))


def _schedule(problem: Problem, conditions: Conditions, devices: Devices) -> Schedule:
    options, data, regime = problem.options, problem.data, problem.regime
    require_room(options, data, conditions.affordable)
    if options.epochs:
        return Schedule(options.epochs)
    images = images_a_trial(options, conditions.affordable, devices.count, regime.choosing_share)
    return fit_schedule(
        options, data, regime.epochs(conditions), regime.batch_size(conditions), images
    )


def _largest_within_limits(plans: list[Plan]) -> Plan:
    """The first in which the default depth fits, or else the first in which any does."""
    for plan in plans:
        if plan.allows(plan.space.params(plan.space.nearest({}))):
            return plan
    for plan in plans:
        if plan.starting_points:
            return plan
    least = plans[-1].cost(plans[-1].space.params(plans[-1].space.smallest()))
    raise InputError(
        "No model in the space is within --max-params and --max-flops. The smallest has "
        f"{least.weights:,} weights and {least.flops:,} FLOPs."
    )
