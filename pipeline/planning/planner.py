"""Derives a search's plan from its data, its devices and its time."""

import math
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from pipeline.options import DataOptions, Options
from pipeline.planning.devices import Devices
from pipeline.planning.finetune import Finetune
from pipeline.planning.regime import Conditions, Regime
from pipeline.planning.schedule import Schedule, require_room, rungs_for
from pipeline.planning.scratch import Scratch
from pipeline.record.plan import DataFacts, Plan
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.backbone.spec import Backbone
from vit.engine.sharing import default_threads
from vit.errors import InputError
from vit.tasks import load_spec

REGIMES: dict[str, Regime] = {Scratch.name: Scratch(), Finetune.name: Finetune()}
MOST_CALIBRATION_IMAGES = 300


class BeyondLimits(InputError):
    """No model of the space is small enough."""


@dataclass(frozen=True)
class Problem:
    """What a new search is asked to do."""

    options: Options
    data: DataFacts
    request: Request
    warm_starts: tuple[Values, ...] = ()
    init: Backbone | None = None
    backbones: dict[str, Backbone] = field(default_factory=dict)
    implied: dict[str, Values] = field(default_factory=dict)  # the settings that each fixes
    validates: bool = True
    regime: Regime = REGIMES[Scratch.name]
    fallback: str | None = None


class Throughput(NamedTuple):
    """Of the first trial's model on one device, and for how long all stages may train."""

    images_a_second: float
    seconds: float


def make_plan(problem: Problem, devices: Devices, throughput: Throughput | None = None) -> Plan:
    options, regime = problem.options, problem.regime
    affordable = throughput.images_a_second * throughput.seconds if throughput else math.inf
    conditions = Conditions(problem.data, devices.gpu, affordable, options.time, problem.implied)
    require_room(options, problem.data, affordable)
    schedule = (
        Schedule(options.epochs)
        if options.epochs
        else regime.schedule(options, conditions, devices.count)
    )
    plans = [
        Plan(
            source=DataOptions.of(options),
            data=problem.data,
            regime=regime.name,
            fallback=problem.fallback,
            init=problem.init,
            backbones=problem.backbones,
            cpu_bf16=devices.cpu_bf16 and regime.is_pretrained,
            validates=problem.validates,
            request=problem.request,
            space=space,
            trials=regime.trials(conditions),
            calibration_size=_calibration_size(problem),
            test_size=regime.test_size(conditions),
            objective=problem.data.objective(options.objective),
            equal=options.equal or regime.equal(conditions),
            **asdict(schedule),
            rungs=() if options.no_pruning else rungs_for(schedule.epochs),
            **options.model_dump(include=set(Plan.FLAGS) - {"epochs", "equal", "objective"}),
        ).starting_near([*problem.warm_starts, *regime.starting_points(space)])
        for space in regime.spaces(problem.request, conditions, schedule.epochs)
    ]
    plan = _largest_within_limits(plans)
    fewest, deepest = min(plan.space.values_of("tuned_blocks")), max(plan.space.values_of("depth"))
    if fewest < deepest and not (plan.init or plan.backbones):
        raise InputError(
            f"tuned_blocks {fewest} would leave blocks untrained, and the space names no backbone."
        )
    if plan.space.varied:
        return plan
    params = plan.first_params  # the only trial, so it may have all the cores
    return plan.replace(threads=default_threads(params, plan.cost(params), devices.threads))


def _calibration_size(problem: Problem) -> int:
    """The final model trains on the other validation images."""
    is_possible = load_spec(problem.data.task).is_calibrated and problem.validates
    return min(problem.data.val // 2, MOST_CALIBRATION_IMAGES) if is_possible else 0


def _largest_within_limits(plans: list[Plan]) -> Plan:
    """The first in which the default depth fits, or else the first in which any does."""
    for plan in plans:
        if plan.allows(plan.space.params(plan.space.nearest({}))):
            return plan
    for plan in plans:
        if plan.starting_points:
            return plan
    last = plans[-1]
    costs = (last.cost(last.space.params(point)) for point in last.space.smallest())
    least = min(costs, key=lambda cost: cost.flops)
    raise BeyondLimits(
        "No model in the space is within --max-params and --max-flops. The smallest has "
        f"{least.weights:,} weights and {least.flops:,} FLOPs."
    )
