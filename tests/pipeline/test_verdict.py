import numpy as np
import pytest
from safetensors.numpy import load_file

from pipeline.analysis import verdict as judging
from pipeline.analysis.intervals import Sample
from pipeline.record.summary import Effect
from vit.tasks import load_spec

CLEAN = load_spec("classify").measures["clean"]


def estimate(dropping, plain, group_size=1):
    return judging.estimate(dropping, plain, Sample(np.arange(plain.shape[1]) // group_size), True)


def _finding(measure, effect):
    return judging._finding("it", measure, effect).removeprefix("it ")


def simulate(rng, seeds, images, seed_noise, effect=0.0, candidates=12, alike=1, counted=1):
    """A search among equally good settings, then the verdict on its best against a control.

    Each setting has its own luck with each image, which no seed changes and the search selects.
    Images come in groups of `alike`, and the verdict takes them for groups of `counted`.
    """
    difficulty = rng.normal(1.2, 1, 2 * images // alike).repeat(alike)
    luck = rng.normal(0, 0.5, (candidates + 1, 2 * images // alike)).repeat(alike, 1)

    def train(setting, gain=0.0):
        skill = difficulty + luck[setting] + gain + rng.normal(0, seed_noise)
        return (skill + rng.normal(0, 0.4, 2 * images) > 0).reshape(2, images)  # validation, test

    best = 1 + np.argmax([train(1 + each)[0].mean() for each in range(candidates)])
    dropping = np.stack([train(best, effect) for _ in range(seeds)]).astype(float)
    plain = np.stack([train(0) for _ in range(seeds)]).astype(float)
    return [estimate(dropping[:, split], plain[:, split], counted) for split in (0, 1)]


@pytest.mark.parametrize(
    ("seeds", "images", "seed_noise"), [(3, 300, 0.0), (3, 300, 0.05), (2, 500, 0.1), (5, 60, 0.3)]
)
def test_an_effect_that_is_not_there_is_claimed_at_most_5_percent_of_the_time(
    seeds, images, seed_noise
):
    rng = np.random.default_rng(0)
    claims = [simulate(rng, seeds, images, seed_noise)[1].is_clear for _ in range(2000)]
    assert 0.003 < np.mean(claims) <= 0.05


def test_false_claims_stay_rare_on_related_images_only_if_their_groups_are_counted():
    def rate(counted):
        rng = np.random.default_rng(0)
        runs = (simulate(rng, 3, 300, 0.02, alike=10, counted=counted) for _ in range(1000))
        return np.mean([on_test.is_clear for _, on_test in runs])

    assert rate(10) <= 0.05 < 0.1 < rate(1)


def test_the_validation_images_would_flatter_the_best():
    rng = np.random.default_rng(0)
    runs = [[each.difference for each in simulate(rng, 3, 300, 0)] for _ in range(500)]
    on_validation, on_test = np.mean(runs, axis=0)
    assert on_validation > 0.006 > 0.003 > abs(on_test)


def test_a_real_effect_is_found():
    rng = np.random.default_rng(0)
    assert np.mean([simulate(rng, 3, 5000, 0.02, effect=0.2)[1].low > 0 for _ in range(100)]) > 0.9


def test_perfect_scores_still_leave_a_bound():
    effect = estimate(np.ones((3, 1000)), np.ones((3, 1000)))
    assert (
        _finding(CLEAN, effect)
        == "had no clear effect on test accuracy: 0.3 points at most, either way"
    )


def test_a_clear_effect_is_given_with_its_direction():
    effect = Effect(dropping=0.8, plain=0.82, difference=-0.02, low=-0.031, high=-0.009)
    assert (
        _finding(CLEAN, effect) == "lowered test accuracy by 2.0 points (95% interval 0.9 to 3.1)"
    )


def test_a_search_compares_a_matched_pair_on_fresh_seeds(finished):
    trials, verdict = finished.trials(), finished.summary["verdict"]
    dropping, plain = ([trials[number] for number in verdict[arm]] for arm in ("dropping", "plain"))
    assert [trial.job.seed for trial in dropping] == [trial.job.seed for trial in plain] == [1, 2]
    ours, theirs = dropping[0].params.model_dump(), plain[0].params.model_dump()
    assert {name for name in ours if ours[name] != theirs[name]} <= {"drop_type", "drop_prob"}
    assert ours["drop_type"] != theirs["drop_type"] == "none"
    files = [next(finished.out.glob(f"trials/*{t.uid[:6]}/scores.safetensors")) for t in plain]
    accuracy = np.mean([load_file(file)["clean"] for file in files])
    assert verdict["effects"]["clean"]["plain"] == pytest.approx(accuracy)
    assert verdict["sentence"].startswith("In trials of 9 epochs, ")
    assert verdict["sentence"] in finished.output


def test_an_interval_stays_within_what_is_possible():
    effect = estimate(np.array([[1.0] * 9, [0.0] * 9]), np.ones((2, 9)))
    assert (effect.low, effect.high) == (-1, 1)
    assert "cannot tell" in _finding(CLEAN, effect)
    assert "More repeats" in _finding(CLEAN, effect)
    assert "More unrelated test images" in _finding(CLEAN, estimate(*np.ones((2, 3, 40))))
