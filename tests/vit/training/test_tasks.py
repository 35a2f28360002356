import asyncio
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.metrics import balanced_accuracy_score

from vit.model import ViT
from vit.model_card import MODEL_FILE
from vit.params import Params
from vit.patches import patchify
from vit.pixels import Normalise
from vit.predictor import Predictor
from vit.stress_sets import STRESS_SETS, draw_fills, draw_masks
from vit.token_drop import take_tokens
from vit.training.device import Backend
from vit.training.engine import Engine
from vit.training.feed import DeviceData
from vit.training.job import SCORES_FILE, Assignment, Job
from vit.training.tasks import Classify, Denoise, balanced_accuracy, calibration_error
from vit.transfer import start_from

SMALL = Params(dim=32, depth=2, patch_size=4, batch_size=32, augment="none")


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.gpu)], ids=["cpu", "gpu"])
def backend(request):
    return Backend.best(request.param)


@pytest.fixture
def unlabelled(digits):
    return replace(digits, classes=(), labels=0 * digits.labels, mean=(0.5,), std=(0.5,))


def train(engine, folder, **job):
    assignment = Assignment(Job(**{"params": SMALL, "epochs": 6} | job), folder)
    return asyncio.run(engine.advance(assignment, 0, assignment.job.epochs, 60)).epochs


def test_stress_sets_hide_their_shares_with_noise_and_flat_colours():
    rng = np.random.default_rng(0)
    shares = draw_masks(30, 60, 500, rng).mean((1, 2, 3))
    assert shares == pytest.approx([0.1, 0.25, 0.5, 1 / 15, 0.36, 1 / 3], abs=0.01)
    assert len(shares) == len(STRESS_SETS)
    spreads = draw_fills((8, 8, 3), 4, rng).std((1, 2)).max(1)
    assert (spreads == 0).tolist() == [True, False, True, False]


def test_a_completed_trial_logs_every_measure_and_scores_each_test_image(digits, backend, tmp_path):
    engine = Engine(digits, backend)
    *_, before, last = train(engine, tmp_path, test=True)
    stressed = [last[f"{name}_acc"] for name in STRESS_SETS]
    assert "stress_acc" not in before
    assert last["val_acc"] > last["sq10_acc"] > last["sq25_acc"] > last["sq50_acc"]
    assert last["stress_acc"] == pytest.approx(np.mean(stressed), abs=1e-4)
    assert last["gap"] == pytest.approx(last["val_acc"] - last["stress_acc"], abs=1e-4)
    assert last["mirror_acc"] < last["val_acc"] - 0.2
    assert last["mirror_min"] < 0.2  # a mirrored 2 is no 2
    scores = load_file(tmp_path / SCORES_FILE)
    assert scores["clean"].mean() == pytest.approx(engine.examine(tmp_path)["test_acc"], abs=0.01)
    assert scores["stressed"].mean() == pytest.approx(last["stress_acc"], abs=0.08)


def test_calibration_error_and_balanced_accuracy():
    confidence, hits = torch.tensor([1.0, 1.0, 0.5, 0.5]), torch.tensor([1.0, 0, 1, 0])
    assert calibration_error(confidence, hits) == 0.25
    labels, guesses = torch.tensor([0, 0, 0, 2, 2]), torch.tensor([0, 0, 2, 2, 0])
    expected = balanced_accuracy_score(labels, guesses)
    assert balanced_accuracy((labels == guesses).double(), labels, 4) == pytest.approx(expected)


@pytest.mark.parametrize("drop_type", ["none", "remove"])
def test_a_denoiser_learns(unlabelled, backend, tmp_path, drop_type):
    engine = Engine(unlabelled, backend)
    history = train(engine, tmp_path, params=SMALL.model_copy(update={"drop_type": drop_type}))
    assert history[-1]["val_mse"] < 0.15
    assert engine.examine(tmp_path)["test_mse"] == pytest.approx(history[-1]["val_mse"], rel=0.1)
    cleaned = Predictor.load(tmp_path / MODEL_FILE).predict(unlabelled.images[:3])
    assert (cleaned.shape, cleaned.dtype) == ((3, 8, 8, 1), np.uint8)


def test_doing_nothing_scores_the_noises_variance(unlabelled):
    task = Denoise(Job(params=SMALL, epochs=1), DeviceData(unlabelled, torch.device("cpu")))
    assert task.validate(lambda images: images, True)["val_mse"] == pytest.approx(0.25, abs=0.01)


def test_under_remove_outputs_stay_aligned_with_their_patches():
    params = Params(dim=16, depth=1, patch_size=2, drop_type="remove", drop_prob=0.5)
    model, images = ViT(params, (8, 8, 1), 0), torch.randn(5, 1, 8, 8)
    torch.nn.init.zeros_(model.blocks[0].proj.weight)  # each token now depends on its patch alone
    tokens, kept = model.encode(images)
    assert tokens.shape[1] == 8
    whole = patchify(model.eval()(images), 2)
    torch.testing.assert_close(model.head(tokens), take_tokens(whole, kept))


@pytest.mark.parametrize("positions", ["learned", "row_col", "sincos"])
def test_saved_weights_start_a_model_for_larger_images(digits, tmp_path, positions):
    params = SMALL.model_copy(update={"positions": positions})
    train(Engine(digits, Backend.best(False)), tmp_path, params=params, epochs=1)
    predictor = Predictor.load(tmp_path / MODEL_FILE)
    saved = predictor.vit
    same, larger = ViT(params, (8, 8, 1), 10), ViT(params, (24, 8, 1), 3)
    start_from(tmp_path / MODEL_FILE, same, digits.classes, predictor.normalise)
    start_from(tmp_path / MODEL_FILE, larger, ("a", "b", "c"), predictor.normalise)
    images = torch.randn(2, 1, 8, 8)
    torch.testing.assert_close(same(images), saved(images))
    assert torch.equal(larger.embed.weight, saved.embed.weight)
    if positions != "sincos":  # rows 1 and 4 of six lie where the two old rows did
        tables = [
            model.positions(torch.zeros(1, 1, 32)).view(-1, 2, 32) for model in (saved, larger)
        ]
        torch.testing.assert_close(tables[1][[1, 4]], tables[0])


@pytest.mark.parametrize(("old", "new"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_saved_weights_answer_alike_under_another_normalisation(digits, tmp_path, old, new):
    data = replace(digits, images=digits.images.repeat(old, 3))
    data = replace(data, mean=(0.1, 0.2, 0.6)[:old], std=(0.5, 0.1, 0.3)[:old])
    train(Engine(data, Backend.best(False)), tmp_path, epochs=1, epoch_size=32, refit=True)
    saved, model = Predictor.load(tmp_path / MODEL_FILE), ViT(SMALL, (8, 8, new), 10)
    normalise = Normalise((0.5, 0.7, 0.2)[:new], (0.2, 0.4, 0.9)[:new])
    start_from(tmp_path / MODEL_FILE, model, digits.classes, normalise)
    grey = torch.rand(4, 1, 8, 8)
    torch.testing.assert_close(model(normalise(grey)), saved.vit(saved.normalise(grey)))


def test_a_constant_guess_scores_its_share_of_a_long_tailed_sample(digits):
    labels = np.concatenate([np.arange(200), np.zeros(1000, int)])  # as a split begins: one of each
    data = replace(digits, labels=labels, classes=tuple(map(str, range(200))), val=np.arange(1200))
    job = Job(params=SMALL, epochs=1, eval_size=300, sampling="proportional")
    task = Classify(job, DeviceData(data, torch.device("cpu")))
    scores = task.validate(lambda images: torch.eye(200)[:1].expand(len(images), -1), False)
    assert scores["val_acc"] == pytest.approx(1001 / 1200, abs=1 / 300)
