"""Which probes run, on made-up speeds and with no training."""

import math
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.options import Options
from pipeline.planning import probing
from pipeline.planning.devices import Devices
from pipeline.planning.finetune import Finetune
from pipeline.planning.limits import Limits
from pipeline.planning.planner import Problem, make_plan
from pipeline.record.ledger import ProbeOrder
from pipeline.record.plan import DataFacts
from pipeline.record.trial import Origin, Trial
from search_spaces import read_space
from tests.pipeline.test_budget import budget
from vit.backbone.hub import KNOWN
from vit.backbone.spec import Backbone
from vit.training.job import Epoch

SMALL, TINY = KNOWN
SHAPES = {SMALL: (384, 6, 14), TINY: (192, 3, 16)}
DEVICES, FLOPS_A_SECOND = Devices(gpu=False, count=2, threads=2), 4e11


def plan_of(train=2_500, classes=2, **flags):
    data = DataFacts(
        name="photos", task="classify", fingerprint="0", shape=(240, 240, 3),
        classes=tuple(map(str, range(classes))), rarest_in_test=train // 4 // classes,
        train=train, val=train // 6, test=train // 4, baseline=0.5, mirror_safe=None,
    )  # fmt: skip
    implied = {
        name: {"depth": 12, "dim": dim, "heads": heads, "native_patch": patch, "pool": "both"}
        for name, (dim, heads, patch) in SHAPES.items()
    }
    backbones = {name: Backbone(name=name, sha256="0", normalisation=None) for name in KNOWN}
    problem = Problem(
        Options(**flags), data, read_space("finetune"),
        backbones=backbones, implied=implied, regime=Finetune(),
    )  # fmt: skip
    return make_plan(problem, DEVICES)


def seconds_of(plan, order):
    images = order.images + min(plan.data.val, plan.eval_size)
    return images * probing.cell_of(plan, order).flops / FLOPS_A_SECOND


def probed(plan, order, winner=SMALL):
    job = plan.job(probing.cell_of(plan, order).params).replace(epoch_size=order.images)
    scores = {"val_acc": 0.5, "val_loss": 1 + (order.backbone != winner)}
    epoch = Epoch(
        scores, order.images + min(plan.data.val, plan.eval_size), seconds_of(plan, order)
    )
    return Trial(
        stage="probe", number=0, uid="0", job=job, origin=Origin(code=""),
        started=datetime.now(), outcome="completed", history=(epoch,),
    )  # fmt: skip


def decision(plan, seconds, winner=SMALL):
    scouts = [probed(plan, order, winner) for order in probing.scouts(plan)]
    return probing.decide(plan, budget(seconds), DEVICES, scouts)


@pytest.mark.parametrize(
    ("seconds", "tokens", "is_whole", "tunes"),
    [
        (25, 64, False, False),
        (50, 100, False, False),
        (65, 144, False, False),
        (170, 256, True, False),
        (400, 64, True, True),
    ],
)
def test_time_buys_images_then_tokens_then_fine_tuning(seconds, tokens, is_whole, tunes):
    plan = plan_of()
    decided = decision(plan, seconds)
    first = decided.probes[0]
    assert probing.cell_of(plan, first).tokens == tokens
    assert (first.images == plan.data.train, decided.tunes) == (is_whole, tunes)


@pytest.mark.parametrize("winner", KNOWN)
def test_the_better_scouts_backbone_goes_on(winner):
    assert {order.backbone for order in decision(plan_of(), 600, winner).probes} == {winner}


@given(st.integers(600, 50_000), st.integers(30, 5_000))
def test_probes_fit_the_time_and_the_time_that_is_named_for_fine_tuning_suffices(train, seconds):
    plan = plan_of(train)
    decided = decision(plan, seconds)
    beyond_scouts = [order for order in decided.probes if order.images > probing.SCOUT_IMAGES]
    assert sum(seconds_of(plan, order) for order in beyond_scouts) < seconds
    assert decision(plan, decided.tuning_seconds + 1).tunes


@given(st.integers(600, 10_000), st.integers(30, 1_000))
def test_the_time_at_which_fine_tuning_begins_keeps_the_finer_probe(train, seconds):
    plan = plan_of(train)
    begins = decision(plan, seconds).tuning_seconds
    shorter, tuning = decision(plan, begins / 2), decision(plan, begins + 1)
    assert tuning.probes[-1].patch_size <= shorter.probes[-1].patch_size


@pytest.mark.parametrize("limit", [{"max_params": "3M"}, {"max_flops": "500M"}])
def test_every_probed_depth_is_within_the_limits(limit):
    plan = plan_of(**limit)
    orders = [*probing.scouts(plan), *decision(plan, 600).probes]
    assert {order.backbone for order in orders} == KNOWN.keys()
    for cell in (probing.cell_of(plan, order) for order in orders):
        assert all(plan.allows(cell.params.replace(depth=depth)) for depth in cell.depths)


@pytest.mark.parametrize(("seconds", "images"), [(5, 500), (None, 2_500)])
def test_a_scout_that_wins_gets_all_the_images_that_there_is_time_for(seconds, images):
    plan = plan_of()
    scout = probed(plan, probing.scouts(plan)[-1])
    assert probing.refit_images(plan, budget(seconds), scout, scout) == images


def test_a_shallow_winner_reads_more_images_in_the_same_time():
    plan = plan_of(20_000)
    scout = probed(plan, probing.scouts(plan)[-1])
    shallow = replace(scout, job=scout.job.replace(params=scout.params.replace(depth=4)))
    images = probing.refit_images(plan, budget(50), scout, shallow) - probing.SCOUT_IMAGES
    seconds = (images + plan.evaluation_size) * plan.cost(shallow.params).flops / FLOPS_A_SECOND
    assert seconds == pytest.approx(0.9 * (50 - probing.FINISHING_SECONDS), abs=0.1)


@pytest.mark.parametrize(("train", "is_scouted"), [(2_500, True), (50_000, False)])
def test_a_backbone_is_scouted_only_if_there_is_time_to_test_it(train, is_scouted):
    plan = plan_of(train)
    tiny, small = probing.scouts(plan)
    assert (probing.time_to_scout(plan, small, [probed(plan, tiny)]) < 60) == is_scouted


@pytest.mark.parametrize(("classes", "fits"), [(2, True), (1_000, False)])
def test_a_fine_tuning_needs_time_for_a_few_images_of_each_class(classes, fits):
    plan = plan_of(10_000, classes=classes)
    probe = probed(plan, probing.scouts(plan)[-1])
    params = probe.params.replace(tuned_blocks=12)
    assert probing.has_time_to_tune_once(plan, budget(130), probe, params) == fits


@pytest.mark.parametrize(
    ("train", "classes", "flags", "size"),
    [
        (40_000, 2, {"time": 120}, 1_000),
        (40_000, 2, {"time": 600}, 2_400),
        (40_000, 1_000, {"time": 120}, 5_000),
        (40_000, 2, {"time": 3_600}, None),
        (40_000, 2, {}, None),
        (2_500, 2, {"time": 30}, None),
    ],
)
def test_a_short_time_scores_a_sample_of_a_large_test_split(train, classes, flags, size):
    plan = plan_of(train, classes, **flags)
    assert plan.first_job.test_size == size
    assert plan.evaluation_size == plan.calibration_size + (size or plan.data.test)


def test_the_rarest_tag_is_counted_among_the_test_images(digits):
    tags = np.zeros((len(digits.labels), 3), np.uint8)
    tags[:, 0], tags[digits.test[:7], 1], tags[digits.train, 2] = 1, 1, 1
    data = replace(digits, task="multilabel", labels=tags, classes=("all", "rare", "untested"))
    assert DataFacts.of(data).rarest_in_test == 7


@pytest.mark.parametrize(("seconds", "patch_size"), [(30, None), (100, 30), (300, 15)])
def test_one_fine_tuning_takes_coarser_patches_if_the_best_probes_are_too_slow(seconds, patch_size):
    plan = plan_of()
    probe = probed(plan, ProbeOrder(backbone=SMALL, patch_size=15, images=2_500))
    points = (point | {"backbone": SMALL, "patch_size": 15} for point in plan.starting_points)
    plan = plan.replace(probes={(SMALL, 15): "a", (SMALL, 30): "b"}).starting_near(points)
    params = probing.sole_tuning(plan, budget(seconds), probe)
    assert (params and params.patch_size) == patch_size
    assert not params or params.drop_type == "remove"


@pytest.mark.parametrize(
    ("train", "classes", "tunes"),
    [(45_000, 1_000, False), (45_000, 10, True), (7_000, 1_000, True)],
)
def test_a_probe_that_lacks_images_reads_on_before_any_fine_tuning(train, classes, tunes):
    plan = plan_of(train, classes)
    probe = probed(plan, ProbeOrder(backbone=SMALL, patch_size=30, images=7_000))
    points = (point | {"backbone": SMALL, "patch_size": 30} for point in plan.starting_points)
    plan = plan.replace(probes={(SMALL, 30): "a"}).starting_near(points)
    assert bool(probing.sole_tuning(plan, budget(600), probe)) == tunes


@given(st.integers(60, 5_000))
def test_more_time_never_trades_a_probes_scarce_images_for_trials(seconds):
    plan = plan_of(45_000, classes=1_000)
    decided = decision(plan, seconds)
    assert not decided.tunes or decided.probes[0].images == 45_000
    assert decision(plan, decided.tuning_seconds + 1).probes[0].images == 45_000


def test_under_a_time_a_trial_that_removes_tokens_gets_more_images():
    timed, untimed = plan_of(time=600), plan_of()
    for plan, ratio in ((timed, 2), (untimed, 1)):
        plain, removing = (plan.job(plan.space.params(each)) for each in plan.starting_points[:2])
        assert (plain.params.drop_type, removing.params.drop_type) == ("none", "remove")
        assert removing.epoch_size / plain.epoch_size == pytest.approx(ratio, rel=0.05)
    assert plan_of(time=600, equal="epochs").equal == "epochs"


@pytest.mark.parametrize(("seconds", "epochs"), [(30, 0), (100, 1), (150, 2)])
def test_time_that_is_too_short_for_trials_goes_to_one_fine_tuning(seconds, epochs):
    plan, speed = plan_of(), 30
    probe, left = probed(plan, probing.scouts(plan)[-1]), budget(seconds)
    fits = probing.has_time_to_tune_once(plan, left, probe, probe.params.replace(tuned_blocks=12))
    assert fits == bool(epochs)
    if fits:
        length = probing.sole_tuning_length(plan, left, probe, probe.params, speed)
        assert length[0] == epochs
        assert 0.5 * seconds < math.prod(length) / speed < seconds - probing.FINISHING_SECONDS


@pytest.mark.parametrize(
    ("slowness", "flags", "gpu", "limit"),
    [
        (0.5, {}, False, None),
        (4, {}, False, 1200),
        (4, {"trials": 8}, False, None),
        (99, {}, True, None),
    ],
)
def test_a_slow_cpu_keeps_to_twenty_minutes_unless_a_flag_sets_the_length(
    slowness, flags, gpu, limit
):
    plan, devices = plan_of(), replace(DEVICES, gpu=gpu)
    untimed = replace(budget(None), limits=Limits.of(Options(**flags)))
    scouts = [probed(plan, order) for order in probing.scouts(plan)]
    seconds = slowness * probing.estimate(plan, untimed, devices, scouts)
    assert probing.assumed_seconds(untimed, devices, seconds) == limit
    assert untimed.limits.assuming(1200).seconds == (None if flags else 1200)


def test_only_probes_count_on_the_speed_of_int8():
    plan = plan_of()
    order = probing.scouts(plan)[-1]
    scout, cell = probed(plan, order), probing.cell_of(plan, order)
    halved = seconds_of(plan, order.replace(images=order.images // 2))
    quick = replace(scout.latest, seconds=halved, int8_speedup=2)
    quick = replace(scout, history=(quick,))
    usual, in_int8 = (probing.Costs(plan, DEVICES, each) for each in (scout, quick))
    assert in_int8.probe(cell, 100) == pytest.approx(usual.probe(cell, 100) / 2)
    assert in_int8.final(cell, 100) == pytest.approx(usual.final(cell, 100))
    assert probing.testing_seconds(plan, quick, scout) == pytest.approx(
        probing.testing_seconds(plan, scout, scout)
    )


def test_a_backbone_of_twice_the_width_is_expected_to_take_under_three_times_as_long():
    plan = plan_of()
    tiny, small = probing.scouts(plan)
    scout = probed(plan, tiny)
    scout = replace(scout, history=(replace(scout.latest, seconds=100),))
    assert 250 < probing.time_to_scout(plan, small, [scout]) * probing.SCOUT_SHARE < 300


def test_a_winner_is_not_given_the_pace_of_a_quicker_scout():
    plan = plan_of(20_000)
    tiny, small = (probed(plan, order, TINY) for order in probing.scouts(plan))
    quick = replace(small, history=(replace(small.latest, seconds=small.latest.seconds / 2),))
    assert probing.decide(plan, budget(30), DEVICES, [tiny, quick]) == decision(plan, 30, TINY)


@pytest.mark.parametrize(
    ("seconds", "scored"), [(30, 400), (120, 480), (600, 1_000), (None, 1_000)]
)
def test_a_short_search_scores_fewer_validation_images(seconds, scored):
    assert plan_of(20_000, time=seconds).eval_size == scored
    assert plan_of(20_000, classes=200, time=seconds).eval_size == 1_000


def test_the_final_model_reads_on_where_a_sole_probe_stopped_as_far_as_its_pace_allows():
    plan = plan_of()
    [order] = decision(plan, 40).probes
    probe, seconds = probed(plan, order), seconds_of(plan, order)
    slow = replace(probe, history=(replace(probe.latest, seconds=1.25 * seconds),))
    more = probing.refit_images(plan, budget(40, elapsed=seconds), probe, probe)
    assert order.images < more <= plan.data.train
    late = budget(40, elapsed=1.25 * seconds)
    assert probing.refit_images(plan, late, slow, slow) < more
    assert probing.closing_seconds(plan, slow) + probing.FINISHING_SECONDS < late.left
