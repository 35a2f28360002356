"""ASHA, the proposer and the plan, on made-up scores and with no training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.inputs.loading import read_inputs
from pipeline.options import Options
from pipeline.planning.devices import Devices
from pipeline.planning.planner import make_plan
from pipeline.planning.schedule import rungs_for
from pipeline.planning.scratch import Scratch
from pipeline.record.journal import open_journal
from pipeline.stages.asha import is_too_weak
from pipeline.stages.proposer import Proposer
from search_spaces import PRESETS, read_space
from tests.pipeline.plans import plan_for, scored
from vit.errors import InputError


@pytest.fixture
def journal(tmp_path):
    return open_journal(tmp_path / "study.log", writable=True)


@pytest.fixture
def plan(digits):
    return plan_for(digits)


def reseeded(plan, seed):
    return plan.first_job.replace(seed=seed)


@pytest.mark.parametrize(
    ("epochs", "rungs"), [(1, ()), (2, (1,)), (9, (1, 3)), (10, (1, 3)), (27, (3, 9))]
)
def test_rungs(epochs, rungs):
    assert rungs_for(epochs) == rungs


def test_asha_passes_the_best_third_and_the_first_trial(journal, plan):
    first, *others = (journal.begin("search", reseeded(plan, seed)) for seed in range(5))
    decisions = [
        is_too_weak(plan, scored(journal, trial, [0.0, score]), 2, journal.trials())
        for trial, score in zip([*others, first], [0.5, 0.4, 0.6, 0.5, 0.1], strict=True)
    ]
    assert decisions == [False, True, False, True, False]


def test_asha_decides_as_rays_scheduler_does(journal, plan):
    from ray.tune.schedulers import ASHAScheduler

    plan, rng = plan.replace(epochs=9, rungs=(1, 3)), np.random.default_rng(0)
    theirs, stopped = ASHAScheduler("epoch", "score", "max", max_t=9, reduction_factor=3), []
    for seed in range(1, 80):
        trial, scores = journal.begin("search", reseeded(plan, seed)), rng.integers(20, size=3) / 16
        theirs.on_trial_add(None, ticket := SimpleNamespace(trial_id=trial.uid))
        for epoch in (1, 3):
            decision = theirs.on_trial_result(
                None, ticket, {"epoch": epoch, "score": scores[epoch - 1]}
            )
            trial = scored(journal, trial, scores[:epoch].tolist())
            assert is_too_weak(plan, trial, epoch, journal.trials()) == (decision == theirs.STOP)
            if decision == theirs.STOP:
                stopped.append(epoch)
                break
    assert set(stopped) == {1, 3}


def test_asha_remembers_its_rungs_and_decides_an_open_one_again(journal, plan, tmp_path):
    plan = plan.replace(rungs=(1, 3))
    good, open_rung, new = (journal.begin("search", reseeded(plan, seed)) for seed in range(3))
    scored(journal, good, [0.5, 0.6, 0.9, 0.95], "completed")
    open_rung = scored(journal, open_rung, [0.55, 0.6, 0.7])
    reopened = open_journal(tmp_path / "study.log").trials()
    assert is_too_weak(plan, open_rung, 3, reopened)
    new = scored(journal, new, [0.56])
    assert not is_too_weak(plan, new, 1, reopened)  # late scores are not at early rungs


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"finetune"}))
def test_starting_points_lie_in_the_space_and_the_first_drops_nothing(digits, preset):
    plan = plan_for(replace(digits, images=np.zeros((1, 32, 32, 3), np.uint8)), space=preset)
    assert plan.first_params.drop_type == "none"
    for values in plan.starting_points:
        assert plan.space.nearest(values) == values


def test_tpe_finds_the_good_region_and_repeats_nothing_across_restarts(journal, plan):
    for _ in range(3):
        proposer = Proposer(plan, journal, journal.trials())
        for _ in range(20):
            trial = proposer.propose()
            score = 1 - abs(trial.params.depth - 3) / 10
            proposer.learn(scored(journal, trial, [score], "completed"))
    trials = journal.trials()
    assert len({plan.space.effect(trial.params) for trial in trials}) == 60
    assert trials[0].params.drop_type == "none"
    assert np.mean([trial.params.depth == 3 for trial in trials[20:]]) > 0.3  # chance gives 1/7


def test_tpe_avoids_what_failed(journal, plan):
    proposer = Proposer(plan, journal, journal.trials())
    for index in range(50):
        trial = proposer.propose()
        fails = trial.params.depth > 4
        proposer.learn(
            scored(
                journal,
                trial,
                [] if fails else [index % 7 / 10],
                "failed" if fails else "completed",
            )
        )
    assert np.mean([trial.params.depth > 4 for trial in journal.trials()[20:]]) < 0.3  # chance: 4/7


def test_a_space_is_used_up_exactly(journal, digits, tmp_path):
    # Of 4 tokens, `remove` takes 1, 1, 2 and 2 at these rates, and min_keep 4 lets none go.
    space = (
        "patch_size: 4\ndrop_type: [none, remove]\ndrop_prob: [.1, .2, .3, .4]\nmin_keep: [1, 4]"
    )
    (tmp_path / "space.yaml").write_text(space)
    proposer = Proposer(plan_for(digits, space=str(tmp_path / "space.yaml")), journal, [])
    trials = list(iter(proposer.propose, None))
    assert sorted(trial.params.expected_drops(4) for trial in trials) == [0, 1, 2]


def test_little_time_shortens_epochs_and_much_time_allows_fine_patches(digits):
    data = replace(digits, images=np.zeros((1, 32, 32, 3), np.uint8), train=np.zeros(45_000, int))

    def plan_with(images):
        return plan_for(data, gpu=True, affordable=images, time=60)

    short, long = plan_with(1e5), plan_with(1e9)
    assert (short.epochs, long.epochs, long.epoch_size) == (3, 27, None)
    assert short.epoch_size < 45_000
    assert short.first_params.dim < long.first_params.dim
    assert [plan.space.values_of("patch_size") for plan in (short, long)] == [(4, 8), (2, 4, 8)]


@pytest.mark.parametrize("objective", ["clean", "robust"])
@pytest.mark.parametrize("images", [3e5, 1e6, 4e6])
def test_a_timed_trial_fits_its_share_with_its_scoring(digits, objective, images):
    data = replace(digits, train=np.zeros(2400, int), val=np.zeros(800, int))
    data = replace(data, test=np.zeros(10_000, int))
    plan = plan_for(data, gpu=True, affordable=images, time=60, objective=objective)
    passes = plan.epochs + 1 + 6 * (plan.epochs if objective == "robust" else 1)
    val, test = (len(split[: plan.eval_size]) for split in (data.val, data.test))
    cost = plan.epochs * (plan.epoch_size or 2400) + (passes * val + test) / 3
    assert 0.75 < cost / (0.3 * images / 12) <= 1


@pytest.mark.parametrize(("images", "batch_size"), [(1e4, 32), (8e4, 64), (1e6, 128)])
def test_little_time_takes_smaller_steps_and_enough_of_them(digits, images, batch_size):
    data = replace(digits, train=np.zeros(45_000, int))
    plan = plan_for(data, devices=2, affordable=images, time=60)
    assert plan.first_params.batch_size == batch_size
    assert plan.epochs * (plan.epoch_size // batch_size) >= 30


@pytest.mark.parametrize(("side", "patch", "batch"), [(32, 4, 128), (96, 6, 8), (224, 14, 4)])
def test_a_denoiser_of_large_images_gets_fine_patches_and_small_batches(digits, side, patch, batch):
    images = np.zeros((1, side, side, 3), np.uint8)
    data = replace(digits, images=images, classes=(), train=np.zeros(5000, int))
    params = plan_for(data, task="denoise").first_params
    assert (params.patch_size, params.batch_size) == (patch, batch)


@pytest.mark.parametrize(("safe", "flip"), [(False, False), (True, True), (None, False)])
def test_only_known_mirror_safe_data_is_flipped_in_the_search(digits, safe, flip):
    plan = plan_for(replace(digits, mirror_safe=safe))
    assert plan.first_params.flip == flip
    assert ("augment" in plan.space.varied) == (safe is None)


@pytest.mark.parametrize(
    ("augmented", "mirrored", "worst_class", "expected"),
    [
        ((0.88, 0.88), 0.9, 0.9, ("vary", True)),
        ((0.88, 0.88), 0.6, 0.6, ("vary", False)),
        ((0.88, 0.88), 0.89, 0.0, ("vary", False)),  # a rare class is another's mirror image
        ((0.6, 0.6), 0.9, 0.9, ("none", False)),
        ((0.88, 0.7), 0.9, 0.9, ("none", False)),  # augmenting spoils a rare class
    ],
)
def test_on_a_users_data_the_search_decides_the_final_augmentation(
    journal, digits, augmented, mirrored, worst_class, expected
):
    plan = plan_for(replace(digits, mirror_safe=None))
    baseline = journal.begin("search", plan.first_job)
    scored(journal, baseline, augmented[:1], "completed", bal_acc=augmented[1])
    plain = journal.begin("search", plan.job(plan.space.params({"augment": "none"})))
    mirror = {"mirror_acc": mirrored, "mirror_min": worst_class}
    winner = scored(journal, plain, [0.9], "completed", bal_acc=0.9, **mirror)
    params = Scratch().final_params(plan, winner, journal.trials(), 400)
    assert (params.augment, params.flip) == expected
    assert (params.mix > 0) == (params.augment == "vary")


def test_equal_compute_gives_all_trials_the_same_flops_and_rungs_at_the_same_shares(
    journal, digits
):
    plan = plan_for(digits, equal="compute", space="full")
    proposer = Proposer(plan, journal, journal.trials())
    jobs = [proposer.propose().job for _ in range(20)]
    flops = [job.epochs * job.epoch_size * plan.cost(job.params).train_flops for job in jobs]
    assert flops == pytest.approx([flops[0]] * 20, rel=0.03)
    assert len({job.epochs for job in jobs}) > 2
    for job in jobs:
        assert job.epoch_size <= len(digits.train)
        assert [rung / job.epochs for rung in plan.rungs_of(job)] == [1 / 9, 1 / 3]


@pytest.mark.parametrize("limits", [{"max_params": "60k"}, {"max_flops": "0.2M"}])
@pytest.mark.parametrize("preset", ["default", "full"])
def test_no_trial_is_spent_on_a_model_over_the_limits(journal, digits, limits, preset):
    options = Options(**limits)
    if preset == "full":  # its narrowest model is wider than the limits allow
        with pytest.raises(InputError, match=r"The smallest has 10[0-9],[0-9]+ weights"):
            plan_for(digits, gpu=True, space=preset, **limits)
        return
    plan = plan_for(digits, gpu=True, space=preset, **limits)
    proposer = Proposer(plan, journal, journal.trials())
    for _ in range(20):
        cost = plan.cost(proposer.propose().params)
        assert cost.weights <= (options.max_params or 1e9) and cost.flops <= (
            options.max_flops or 1e9
        )


def test_a_warm_start_begins_with_the_other_searchs_best(finished, journal, tmp_path):
    options = Options(warm_start=finished.out, out=tmp_path / "new")
    inputs = read_inputs(options, read_space(str(finished.path / "space.yaml")), None, None, print)
    plan = make_plan(inputs.problem, Devices(gpu=False))
    best = finished.trials()[finished.summary["best"]["trial"]]
    assert Proposer(plan, journal, journal.trials()).propose().params == best.params


def test_epochs_that_cannot_finish_in_time_are_refused(digits):
    with pytest.raises(InputError, match="--time allows about 100 epochs"):
        plan_for(digits, affordable=113_800, time=20, epochs=400, final_epochs=0)
