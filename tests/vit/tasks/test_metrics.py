"""Our metrics and calibration, against scikit-learn and against known truths."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge as TheirRidge

from vit.tasks import load_spec, load_task
from vit.tasks.classify.task import roc_auc
from vit.tasks.gains import minimum_of
from vit.tasks.multilabel.spec import map_scores
from vit.tasks.multilabel.task import mean_average_precision
from vit.training.probe import Discriminant, Examples, Ridge


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_map_is_scikit_learns_and_an_images_score_is_its_influence(rng):
    labels = rng.random((60, 3)) < 0.3
    logits = labels + rng.normal(size=labels.shape)
    expected, scores = metrics.average_precision_score(labels, logits), map_scores(logits, labels)
    ours = mean_average_precision(torch.tensor(logits), torch.tensor(labels))
    assert (float(ours), scores.mean()) == pytest.approx((expected, expected))
    for image in range(5):
        weights = 1 + 1e-6 * (np.arange(60) == image)
        moved = metrics.average_precision_score(labels, logits, sample_weight=weights)
        assert scores[image] - expected == pytest.approx(60 * (moved - expected) / 1e-6, abs=1e-4)


def test_the_baseline_of_map_is_what_guessing_scores(rng):
    labels = np.arange(40)[:, None] < [2, 15]
    guesses = [map_scores(rng.random(labels.shape), labels).mean() for _ in range(2_000)]
    evaluation = {"labels": labels, "logits": labels * 1.0}
    paired = load_spec("multilabel").test_scores(evaluation, None, "clean", np.arange(40))
    assert paired.baseline.mean() == pytest.approx(np.mean(guesses), abs=0.005)


def test_roc_auc_is_scikit_learns_even_with_ties(rng):
    labels = rng.random(200) < 0.2
    scores = (labels + rng.normal(size=200)).round()
    ours = roc_auc(torch.tensor(scores), torch.tensor(labels))
    assert float(ours) == pytest.approx(metrics.roc_auc_score(labels, scores))


def test_calibration_undoes_overconfidence(rng):
    true = torch.tensor(rng.normal(0, 2, (3_000, 4)))
    labels = (true + torch.tensor(rng.gumbel(size=true.shape))).argmax(1)
    calibration = load_task("classify").calibrate(3 * true, labels, None)
    assert (calibration.scale, *calibration.shift) == pytest.approx((1 / 3, 0), abs=0.02)


def test_balanced_calibration_undoes_the_pull_of_a_large_class(rng):
    labels = (rng.random(20_000) < 0.1).astype(int)
    evidence = 2 * (2 * labels - 1 + rng.normal(size=len(labels)))  # the log-likelihood ratio
    logits = np.stack([0 * evidence, evidence + np.log(1 / 9)], axis=1)
    weights = load_spec("classify").image_weights(labels, "balanced")
    calibration = load_task("classify").calibrate(*map(torch.tensor, (logits, labels, weights)))
    assert np.diff(calibration.shift)[0] == pytest.approx(np.log(9), abs=0.15)


def test_thresholds_come_near_each_tags_best_f1(rng):
    labels = rng.random((4_000, 2)) < [0.5, 0.05]
    logits = 1.5 * labels + rng.normal(size=labels.shape)
    fitted = load_task("multilabel").calibrate(torch.tensor(logits), torch.tensor(labels), None)
    given = 1 / (1 + np.exp(-fitted.scale * logits - fitted.shift)) >= fitted.thresholds
    for tag in range(2):
        precision, recall, _ = metrics.precision_recall_curve(labels[:, tag], logits[:, tag])
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        assert metrics.f1_score(labels[:, tag], given[:, tag]) > best - 0.03


def test_a_left_out_error_is_that_of_a_ridge_fitted_without_the_image(rng):
    features, targets, weights = rng.normal(size=(30, 5)), rng.normal(size=(30, 2)), rng.random(30)
    features, weights = features / features.std(0), weights / weights.sum()
    examples = (torch.tensor(each).float() for each in (features, targets, weights[:, None]))
    ours = Ridge(Examples(*examples)).left_out_errors(0.1)
    theirs = TheirRidge(0.1).fit(features[1:], targets[1:], weights[1:]).predict(features[:1])
    assert ours[0].tolist() == pytest.approx(theirs[0] - targets[0], abs=1e-4)


def classed_examples(rng, classes):
    labels = rng.choice(4, 200, p=[0.1, 0.2, 0.3, 0.4])
    features = rng.normal(size=(4, 6))[labels] + rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6))
    parts = features, np.eye(classes)[labels], np.full((200, 1), 1 / 200)
    return Examples(*(torch.tensor(each).float() for each in parts))


def test_a_discriminant_without_a_penalty_is_scikit_learns(rng):
    examples = classed_examples(rng, classes=4)
    features, labels = examples.features, examples.targets.argmax(1)
    ours = Discriminant(examples).head(1e-9)(features).softmax(1)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(features.double(), labels)
    np.testing.assert_allclose(ours, theirs.predict_proba(features), atol=1e-3)


def test_a_class_without_examples_is_never_a_discriminants_answer(rng):
    examples = classed_examples(rng, classes=5)
    head = Discriminant(examples).head(0.01)
    logits = head(torch.cat([examples.features, head.centre[None]]))
    assert logits.isfinite().all() and set(logits.argmax(1).tolist()) == {0, 1, 2, 3}


@pytest.mark.parametrize("best", range(7))
def test_bisection_finds_a_minimum_anywhere(best):
    assert minimum_of(lambda point: abs(point - best), range(7)) == best
