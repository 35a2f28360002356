from dataclasses import replace

import pytest
import torch

from vit.backbone.source import own_model
from vit.backbone.weights import load_into, starting_weights
from vit.engine.engine import Engine
from vit.model import ViT
from vit.model_config import MODEL_FILE
from vit.predictor import Predictor
from vit.preprocess import Normalise
from vit.training.backend import Backend


def started_from(file, config):
    model = ViT(config.params, config.shape, config.head)
    load_into(model, starting_weights(file, config), torch.float32)
    return model


@pytest.mark.parametrize("positions", ["learned", "row_col", "sincos"])
def test_saved_weights_start_a_model_for_larger_images(
    digits, small, run_trial, tmp_path, positions
):
    params, file = small.replace(positions=positions), tmp_path / MODEL_FILE
    run_trial(Engine(digits, Backend.best(False)), tmp_path, params=params, epochs=1)
    predictor = Predictor.load(file)
    saved, same = predictor.vit, started_from(file, predictor.config)
    larger = started_from(file, predictor.config.replace(shape=(24, 8, 1), classes=("a", "b", "c")))
    images = torch.randn(2, 1, 8, 8)
    torch.testing.assert_close(same(images), saved(images))
    assert torch.equal(larger.embed.weight, saved.embed.weight)
    if positions != "sincos":  # rows 1 and 4 of six lie where the two old rows did
        tables = [
            model.positions(torch.zeros(1, 1, 32)).view(-1, 2, 32) for model in (saved, larger)
        ]
        torch.testing.assert_close(tables[1][[1, 4]], tables[0])


@pytest.mark.parametrize(("old", "new"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_saved_weights_answer_alike_under_another_normalisation(
    digits, run_trial, tmp_path, old, new
):
    data = replace(digits, images=digits.images.repeat(old, 3))
    data = replace(data, mean=(0.1, 0.2, 0.6)[:old], std=(0.5, 0.1, 0.3)[:old])
    run_trial(Engine(data, Backend.best(False)), tmp_path, epochs=1, epoch_size=32, refit=True)
    saved = Predictor.load(tmp_path / MODEL_FILE)
    config = saved.config.replace(
        shape=(8, 8, new), mean=(0.5, 0.7, 0.2)[:new], std=(0.2, 0.4, 0.9)[:new]
    )
    model, normalise = started_from(tmp_path / MODEL_FILE, config), Normalise(config.normalisation)
    grey = torch.rand(4, 1, 8, 8)
    torch.testing.assert_close(model(normalise(grey)), saved.vit(saved.normalise(grey)))


def test_a_trial_starts_from_its_backbone_and_keeps_its_normalisation(
    digits, backend, small, run_trial, tmp_path
):
    *_, trained = run_trial(Engine(digits, backend), tmp_path / "first", epochs=2)
    file = tmp_path / "first" / MODEL_FILE
    engine = Engine(replace(digits, mean=(0.9,), std=(0.1,)), backend)
    frozen = {"params": small.replace(lr=1e-30), "epochs": 1, "epoch_size": 32}
    backbone = own_model(file).backbone(digits.shape).replace(file=f"first/{MODEL_FILE}")
    [started] = run_trial(engine, tmp_path / "second", tmp_path, backbone=backbone, **frozen)
    assert started["val_loss"] == pytest.approx(trained["val_loss"], abs=1e-4)
    config = Predictor.load(tmp_path / "second" / MODEL_FILE).config
    assert config.normalisation == (digits.mean, digits.std)
