"""The test score's interval, against the truth in simulations."""

import numpy as np
import pytest
from scipy.stats import binomtest

from pipeline.analysis.intervals import Sample
from vit.tasks import load_spec

RUNS = 1_000


def coverage(draw, truth, is_share=True):
    rng, covered = np.random.default_rng(0), []
    for _ in range(RUNS):
        scores, sample = draw(rng)
        low, high = sample.interval(scores, is_share)
        covered.append(low <= truth <= high)
    return np.mean(covered)


@pytest.mark.parametrize("hits", [0, 250, 396, 400])
def test_on_unrelated_images_it_is_wilsons(hits):
    interval = Sample(np.arange(400)).interval((np.arange(400) < hits).astype(float), True)
    assert interval == pytest.approx(binomtest(hits, 400).proportion_ci(method="wilson"), abs=1e-3)


@pytest.mark.parametrize(("a", "b"), [(2, 1), (3, 0.15)])
def test_it_holds_for_new_groups_of_any_size(a, b):
    def draw(rng):
        groups = np.arange(40).repeat(rng.integers(1, 20, 40))
        return (rng.random(len(groups)) < rng.beta(a, b, 40)[groups]) * 1.0, Sample(groups)

    assert 0.94 <= coverage(draw, a / (a + b)) < 0.995


def test_it_holds_for_the_balanced_accuracy_of_a_rare_class():
    spec, labels = load_spec("classify"), (np.arange(400) < 12).astype(int)
    sample = Sample(np.arange(400), spec.image_weights(labels, "balanced"))

    def draw(rng):
        hits = (rng.random(400) < np.where(labels, 0.85, 0.95)) * 1.0
        scores = spec.image_scores({"clean": hits, "stressed": hits}, labels, "balanced")
        return scores["balanced"], sample

    assert coverage(draw, 0.9) >= 0.94


def test_it_holds_for_the_mean_average_precision():
    def scores(rng, images):
        labels = rng.random((images, 4)) < [0.5, 0.3, 0.2, 0.1]
        logits = 1.5 * labels + rng.normal(size=labels.shape)
        return load_spec("multilabel").image_scores({"logits": logits}, labels, "clean")["map"]

    truth = scores(np.random.default_rng(1), 200_000).mean()
    assert 0.92 <= coverage(lambda rng: (scores(rng, 400), Sample(np.arange(400))), truth) < 0.995


def test_it_holds_for_skewed_errors():
    assert coverage(lambda rng: (rng.exponential(5, 60), Sample(np.arange(60))), 5, False) >= 0.94


def test_one_group_promises_nothing():
    low, high = Sample(np.zeros(50)).interval(np.ones(50), True)
    assert (low, high) == pytest.approx((0, 1), abs=0.01)
