"""Which probes to run, and whether there is time to fine-tune.

A *cell* is a backbone at a patch size. *Scouts* probe each backbone on a small sample first. They
show which backbone is best, and how fast the device is.
"""

import math
from typing import NamedTuple, Self

from pipeline.planning.budget import CLOSING_SECONDS, STAGE_SECONDS, Budget
from pipeline.planning.devices import Devices
from pipeline.planning.finetune import USUAL_TOKENS, usual_final_passes
from pipeline.record.ledger import ProbeDecision, ProbeOrder
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from search_spaces.space import Values
from vit.params import Params

SCOUT_IMAGES = 500
FEWEST_A_CLASS = 5  # images, for a scout or a fine-tuning
PROBED_A_CLASS = 50  # images, before any fine-tuning
SCOUT_SHARE = 0.5  # of the time left, that a further scout may take
PROBE_SHARE = 0.2  # for each probe, when fine-tuning follows
SOLE_PROBE_SHARE = 0.9
FIRST_PASS_SHARE = 0.75  # of that; the final model reads on, at the pace that this has shown
STEADY_SHARE = 0.9  # of the time, that the last pass counts on: shared cores may slow down
MOST_IMAGES = 0.6  # of the training images; the rest would add less to a probe than finer patches
AMPLE = 2  # times its least time, that fine-tuning should have before it takes finer patches
LEAST_FINAL_IMAGES = 4_000  # or one pass; less would gain too little over the probe
LEAST_SOLE_IMAGES = 2_000  # for one fine-tuning with no trials before it
TRAINING_PASSES = 3.5  # what training on an image costs, in forward passes
TRIAL_SURVIVAL = 0.7  # the share of the trials' epochs that is run
UNTIMED_SECONDS = 300  # as if, since without --time there are many more trials
USUAL_SECONDS = 20 * 60  # the most that a CPU takes, unless a flag sets the length
SOLVING_SECONDS = 2  # with writing a large model's files
FINISHING_SECONDS = 2 * STAGE_SECONDS + CLOSING_SECONDS + SOLVING_SECONDS
MOST_FEATURE_BYTES = 2**30


class Cell(NamedTuple):
    params: Params  # frozen, at the greatest depth that the limits allow
    depths: tuple[int, ...]
    tokens: int
    flops: int


class Pace(NamedTuple):
    """Seconds for each FLOP of a forward pass."""

    probe: float  # on a probe's training images, which may be in int8
    scoring: float  # on any others

    @classmethod
    def of(cls, plan: Plan, probe: Trial) -> Self:
        last, speedup = probe.latest, probe.latest.int8_speedup or 1
        images = _scored(plan) + (last.images - _scored(plan)) / speedup
        scoring = last.seconds / images / plan.cost(probe.job.params).flops
        return cls(scoring / speedup, scoring)


class Costs:
    """Seconds, at the pace of one scout. Another backbone's would mislead."""

    def __init__(self, plan: Plan, devices: Devices, scout: Trial) -> None:
        self.plan, self.devices, self.pace = plan, devices, Pace.of(plan, scout)

    def probe(self, cell: Cell, images: float) -> float:
        return images * cell.flops * self.pace.probe

    def forward(self, cell: Cell, images: float) -> float:
        return images * cell.flops * self.pace.scoring

    def whole_probe(self, cell: Cell, share: float = 1) -> float:
        """On that share of the training images, and with its test."""
        plan = self.plan
        scoring = self.forward(cell, _scored(plan) + plan.evaluation_size)
        return self.probe(cell, share * plan.data.train) + scoring

    def trials(self, cell: Cell, count: float) -> float:
        """The scouts had a device, or `threads` cores, to themselves. Trials run in rounds."""
        plan, devices = self.plan, self.devices
        trained = plan.epochs * (plan.epoch_size or plan.data.train)
        scored = (plan.epochs + 1) * _scored(plan)  # and once mirrored
        rounds = math.ceil(count / (devices.count * devices.lanes))
        one = self.forward(cell, TRAINING_PASSES * trained + scored)
        return rounds * devices.threads * devices.lanes * one

    def final(self, cell: Cell, images: float) -> float:
        return self.forward(cell, TRAINING_PASSES * images + self.plan.evaluation_size)

    def least_tuning(self, cell: Cell) -> float:
        """For a probe to start from, one round of trials and a short final model."""
        images = min(self.plan.refit_size, LEAST_FINAL_IMAGES)
        probed = max(images, _images_before_tuning(self.plan, cell.params))
        return self.probe(cell, probed) + self.trials(cell, 1) + self.final(cell, images)


def cells_of(plan: Plan, backbone: str) -> list[Cell]:
    """Those with a depth within the limits, from the fewest tokens to the most."""
    space, cells = plan.space, []
    for patch_size in sorted(space.values_of("patch_size"), reverse=True):
        cell: Values = {"backbone": backbone, "patch_size": patch_size, "lr": space.defaults["lr"]}
        point = space.nearest(cell)
        frozen: Values = point | {"tuned_blocks": 0, "drop_type": "none"}
        models = (space.params(frozen | {"depth": depth}) for depth in space.values_of("depth"))
        if allowed := {params.depth: params for params in models if plan.allows(params)}:
            cost = plan.cost(deepest := allowed[max(allowed)])
            cells.append(Cell(deepest, tuple(sorted(allowed)), cost.tokens, cost.flops))
    return cells


def scouts(plan: Plan) -> list[ProbeOrder]:
    """Cheapest first. Where a limit costs depth, a cell with fewer tokens is tried as well."""
    chosen = []
    for cells in filter(None, (cells_of(plan, name) for name in plan.backbones)):
        usual = min(cells, key=lambda cell: abs(math.log(cell.tokens / USUAL_TOKENS)))
        chosen += [usual, cells[0]] if cells[0].params.depth > usual.params.depth else [usual]
    images = _at_least(plan, SCOUT_IMAGES)
    return [_order(plan, cell, images) for cell in sorted(chosen, key=lambda cell: cell.flops)]


def cell_of(plan: Plan, order: ProbeOrder) -> Cell:
    cells = cells_of(plan, order.backbone)
    return next(cell for cell in cells if cell.params.patch_size == order.patch_size)


def _seconds_an_image(plan: Plan, probe: Trial, params: Params) -> float:
    """Of a forward pass of that model, at the speed that `probe` had."""
    return plan.cost(params).flops * Pace.of(plan, probe).scoring


def time_to_scout(plan: Plan, order: ProbeOrder, done: list[Trial]) -> float:
    """Seconds that must be left to run it, and to test it should it win."""
    if not done:
        return -math.inf  # the first always runs, since a result needs one
    pace, cell = Pace.of(plan, done[-1]), cell_of(plan, order)
    # A wider model spends more of its time in products, which are the quickest of its FLOPs.
    flops = cell.flops * math.sqrt(done[-1].params.dim / cell.params.dim)
    scouting = flops * (order.images * pace.probe + _scored(plan) * pace.scoring)
    testing = plan.evaluation_size * flops * pace.scoring
    return max(scouting / SCOUT_SHARE, scouting + testing + FINISHING_SECONDS)


def decide(plan: Plan, budget: Budget, devices: Devices, done: list[Trial]) -> ProbeDecision:
    """`done` are the scouts."""
    best = _best_scout(plan, done)
    seconds = budget.left - FINISHING_SECONDS if budget.is_timed else UNTIMED_SECONDS
    costs = Costs(plan, devices, best)
    usual, *finer = [
        cell
        for cell in cells_of(plan, best.params.backbone)
        if cell.params.patch_size <= best.params.patch_size and best.params.depth in cell.depths
    ]

    def finest_probe(room: float, share: float = 1) -> Cell:
        return [usual, *(cell for cell in finer if costs.whole_probe(cell, share) <= room)][-1]

    def order(cell: Cell, room: float = math.inf, fewest: int = 0) -> ProbeOrder:
        images = (room - costs.forward(cell, _scored(plan))) / costs.probe(cell, 1)
        return _order(plan, cell, max(images, fewest, best.latest.images - _scored(plan)))

    # More time must not give a worse model, so the probe that less time would buy is run as well.
    rival = finest_probe(SOLE_PROBE_SHARE * costs.least_tuning(usual), MOST_IMAGES)
    extra = 0 if rival is usual else costs.whole_probe(rival)
    least = costs.least_tuning(usual) + extra
    may_tune = max(plan.space.values_of("tuned_blocks")) > 0
    if tunes := may_tune and (least <= seconds or not budget.is_timed):
        ample = (cell for cell in finer if AMPLE * costs.least_tuning(cell) + extra <= seconds)
        tuned, room = [usual, *ample][-1], PROBE_SHARE * seconds
        finest = max(rival, finest_probe(room), key=lambda cell: cell.tokens)
        fewest = _images_before_tuning(plan, tuned.params)
        probes = [order(tuned, room if budget.is_timed else seconds, fewest)]
        probes += [order(finest)] if finest.tokens > tuned.tokens else []
    else:
        cell = finest_probe(room := SOLE_PROBE_SHARE * seconds, MOST_IMAGES)
        probes = [
            order(cell, FIRST_PASS_SHARE * (room - costs.forward(cell, plan.evaluation_size)))
        ]
    return ProbeDecision(
        seconds=budget.limits.seconds,
        probes=probes,
        tunes=tunes,
        tuning_seconds=budget.spent + FINISHING_SECONDS + least if may_tune else 0,
    )


def testing_seconds(plan: Plan, probe: Trial, model: Trial) -> float:
    """For a pass of `model` over the test split, at the speed that `probe` had."""
    return plan.evaluation_size * _seconds_an_image(plan, probe, model.params)


def closing_seconds(plan: Plan, probe: Trial) -> float:
    """To make `probe` the result: one more solve, and a pass over the test split."""
    return STAGE_SECONDS + testing_seconds(plan, probe, probe)


def sole_tuning(plan: Plan, budget: Budget, probe: Trial) -> Params | None:
    """For a search with no time for trials: at the finest probed patches that there is time for.

    Removing tokens buys more images, if the space allows it.
    """
    if (probe.job.epoch_size or 0) < _images_before_tuning(plan, probe.job.params):
        return None
    for patch_size in sorted({size for _, size in plan.probes}):
        points = (point | {"patch_size": patch_size} for point in plan.starting_points)
        usable = list(filter(plan.may_train, map(plan.space.params, points)))
        params = min(usable, key=lambda each: each.drop_type != "remove", default=None)
        if params and has_time_to_tune_once(plan, budget, probe, params):
            return params
    return None


def has_time_to_tune_once(plan: Plan, budget: Budget, probe: Trial, params: Params) -> bool:
    images = _at_least(plan, LEAST_SOLE_IMAGES)
    flops = images * plan.cost(params).train_flops * TRAINING_PASSES / 3
    seconds = _sole_tuning_seconds(plan, budget, probe, params, epochs=1)
    return flops * Pace.of(plan, probe).scoring < seconds and budget.limits.final_epochs != 0


def sole_tuning_length(
    plan: Plan, budget: Budget, probe: Trial, params: Params, images_a_second: float
) -> tuple[int, int]:
    """Its epochs, and the images of each."""
    for epochs in range(1, (budget.limits.final_epochs or budget.most_final_passes) + 1):
        size = images_a_second * _sole_tuning_seconds(plan, budget, probe, params, epochs) / epochs
        if size <= plan.data.train:
            break
    return epochs, int(min(max(size, 1), plan.data.train))


def _sole_tuning_seconds(
    plan: Plan, budget: Budget, probe: Trial, params: Params, epochs: int
) -> float:
    scoring = (epochs + 1) * _scored(plan) * _seconds_an_image(plan, probe, params)
    starts = 2 * STAGE_SECONDS  # to time it and to train it
    return budget.left - FINISHING_SECONDS - starts - closing_seconds(plan, probe) - scoring


def refit_images(plan: Plan, budget: Budget, probe: Trial, winner: Trial) -> int:
    """Of the training images: those whose features `probe` has kept, and more if there is time.

    They pass through only as many blocks as `winner` keeps.
    """
    usable = STEADY_SHARE * (budget.left - FINISHING_SECONDS)
    spare = usable - testing_seconds(plan, probe, winner)
    more = spare / (plan.cost(winner.params).flops * Pace.of(plan, probe).probe)
    return _within_memory(plan, winner.params, (probe.job.epoch_size or 0) + max(more, 0))


def estimate(plan: Plan, budget: Budget, devices: Devices, done: list[Trial]) -> float:
    """Seconds for the whole of a search without --time, roughly."""
    decision = decide(plan, budget, devices, done)
    costs, limits, data = Costs(plan, devices, _best_scout(plan, done)), budget.limits, plan.data
    cells = [cell_of(plan, order) for order in decision.probes]
    seconds = budget.spent + FINISHING_SECONDS
    for cell, order in zip(cells, decision.probes, strict=True):
        seconds += costs.probe(cell, order.images) + costs.forward(cell, _scored(plan))
    if not decision.tunes:
        return seconds + costs.forward(cells[0], plan.evaluation_size)
    trials = TRIAL_SURVIVAL * (limits.trials or plan.trials) + 2 * limits.seeds
    passes = (
        usual_final_passes(data, devices.gpu)
        if limits.final_epochs is None
        else limits.final_epochs
    )
    final = costs.final(cells[0], passes * plan.refit_size)
    return seconds + costs.trials(cells[0], trials) + final


def assumed_seconds(budget: Budget, devices: Devices, estimate: float) -> float | None:
    """The --time to keep to, if a whole search would take too long without one."""
    is_too_long = estimate > USUAL_SECONDS and not devices.gpu
    return USUAL_SECONDS if is_too_long and budget.limits.leave_the_length_open else None


def _best_scout(plan: Plan, scouts: list[Trial]) -> Trial:
    """With few images their loss is a steadier guide than their score."""
    return min(scouts, key=lambda scout: scout.scores[plan.task.validation_loss])


def _at_least(plan: Plan, images: int) -> int:
    return max(images, FEWEST_A_CLASS * len(plan.data.classes))


def _images_before_tuning(plan: Plan, params: Params) -> int:
    """With fewer, a probe gains more from reading on than from fine-tuning."""
    return _within_memory(plan, params, PROBED_A_CLASS * len(plan.data.classes))


def _scored(plan: Plan) -> int:
    return min(plan.eval_size or plan.data.val, plan.data.val)


def _order(plan: Plan, cell: Cell, images: float) -> ProbeOrder:
    params, images = cell.params, _within_memory(plan, cell.params, images)
    return ProbeOrder(backbone=params.backbone, patch_size=params.patch_size, images=images)


def _within_memory(plan: Plan, params: Params, images: float) -> int:
    bytes_an_image = params.depth * 2 * params.dim * 2  # two tokens a block, in 16 bits
    return int(min(images, plan.data.train, MOST_FEATURE_BYTES // bytes_an_image))
