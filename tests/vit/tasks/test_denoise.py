import asyncio
from dataclasses import replace

import numpy as np
import pytest
import torch

from vit.device_data import DeviceData
from vit.engine.engine import Engine
from vit.engine.protocol import Assignment
from vit.model import ViT
from vit.model_config import MODEL_FILE
from vit.params import Params
from vit.patches import patchify
from vit.predictor import Predictor
from vit.shapes import Head
from vit.tasks.denoise.task import TASK
from vit.tasks.task import Wanted
from vit.token_drop import take_tokens
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer


@pytest.fixture
def unlabelled(digits):
    return replace(digits, classes=(), labels=0 * digits.labels)


@pytest.mark.parametrize("drop_type", ["none", "remove"])
def test_a_denoiser_learns(unlabelled, backend, small, run_trial, tmp_path, drop_type):
    engine = Engine(unlabelled, backend)
    *_, last = run_trial(
        engine, tmp_path, task="denoise", params=small.replace(drop_type=drop_type)
    )
    assert last["val_mse"] < 0.15
    job = Job(params=small, epochs=6, task="denoise")
    assert asyncio.run(engine.evaluate(Assignment(job, tmp_path)))["test_mse"] == pytest.approx(
        last["val_mse"], rel=0.1
    )
    predictor = Predictor.load(tmp_path / MODEL_FILE)
    cleaned = predictor.predict(unlabelled.images[:3])
    assert (cleaned.shape, cleaned.dtype) == ((3, 8, 8, 1), np.uint8)
    assert predictor.config.normalisation == ((0.5,), (0.5,))  # the task's, not the data's


def test_doing_nothing_scores_the_noises_variance(unlabelled, small):
    job, cpu = Job(params=small, epochs=1, task="denoise"), Backend.best(False)
    split = Trainer(job, DeviceData(unlabelled, cpu.device), cpu).held_out("val")
    scores = TASK.validate(
        lambda images: images, split, Wanted("val_mse", details=True, stress=True)
    )
    assert scores["val_mse"] == pytest.approx(0.25, abs=0.01)


def test_under_remove_outputs_stay_aligned_with_their_patches():
    params = Params(dim=16, depth=1, patch_size=2, drop_type="remove", drop_prob=0.5)
    model, images = ViT(params, (8, 8, 1), Head(1, dense=True)), torch.randn(5, 1, 8, 8)
    torch.nn.init.zeros_(model.blocks[0].proj.weight)  # each token now depends on its patch alone
    tokens, kept = model.encode(images)
    assert tokens.shape[1] == 8
    whole = patchify(model.eval()(images), 2)
    torch.testing.assert_close(model.head(tokens), take_tokens(whole, kept))
