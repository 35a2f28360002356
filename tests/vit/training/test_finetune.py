"""Probes, and the fine-tuning that starts from them."""

import asyncio
from dataclasses import replace

import pytest
import torch

from tests.vit.timm_models import fetch
from tests.vit.training.capture_guard import check_capture
from vit.backbone.source import open_source
from vit.backbone.weights import read_weights
from vit.device_data import DeviceData
from vit.engine.engine import Engine
from vit.engine.protocol import Assignment, read_history
from vit.files import write_whole
from vit.model_config import MODEL_FILE
from vit.ops.int8 import HAS_INT8
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer

CPU = Backend.best(False)
PROBE = {"epochs": 3, "epoch_size": 600, "probe_depths": (1, 2, 3)}


@pytest.fixture
def job_for(tiny_backbone, digits, tmp_path):
    source = open_source(str(tiny_backbone), print)
    backbone = source.backbone(digits.shape)
    write_whole(tmp_path / backbone.file, source.content())

    def job(**settings):
        fixed = {"patch_size": 2, "native_patch": 8, "augment": "none", "batch_size": 32}
        params = source.config.params.replace(**fixed | settings)
        return Job(params=params, epochs=1, task="classify", backbone=backbone, stress=False)

    return job


def run(engine, job, folder):
    assignment = Assignment(job, folder, folder.parent)
    return [e.scores for e in asyncio.run(engine.advance(assignment, 0, job.epochs, 60)).epochs]


@pytest.fixture
def probed(job_for, digits, backend, tmp_path):
    job = job_for(tuned_blocks=0).replace(**PROBE)
    return run(Engine(digits, backend), job, tmp_path / "probe")


@pytest.mark.parametrize("depth", [1, 3])
def test_fine_tuning_starts_where_the_probe_ended(
    job_for, probed, digits, backend, tmp_path, depth
):
    job = job_for(depth=depth, lr=1e-30).replace(probe="probe", epoch_size=32)
    [started] = run(Engine(digits, backend), job, tmp_path / "trial")
    assert probed[depth - 1]["val_acc"] > 0.6
    assert started["val_loss"] == pytest.approx(probed[depth - 1]["val_loss"], abs=0.02)


def test_a_trial_stores_what_it_trained_and_the_result_is_whole(
    job_for, probed, digits, backend, tmp_path
):
    job = job_for(tuned_blocks=1, lr=1e-3, label_smoothing=0).replace(probe="probe", epochs=3)
    engine, folder = Engine(digits, backend), tmp_path / "trial"
    *_, tuned = run(engine, job, folder)
    assert tuned["val_loss"] < probed[-1]["val_loss"]

    def blocks():
        return {name[0] for name in read_weights(folder / MODEL_FILE, "blocks.")}

    assert blocks() == {"2"}
    engine = Engine(replace(digits, test=digits.val), backend)
    scores = asyncio.run(engine.evaluate(Assignment(job, folder, tmp_path)))
    assert blocks() == {"0", "1", "2"}
    assert scores["test_acc"] == pytest.approx(tuned["val_acc"], abs=0.01)


def test_an_interrupted_probe_goes_on_to_the_same_scores(
    job_for, probed, digits, backend, tmp_path
):
    job, engine = job_for(tuned_blocks=0).replace(**PROBE), Engine(digits, backend)
    assignment = Assignment(job, tmp_path / "again", tmp_path)
    assert 0 < asyncio.run(engine.advance(assignment, 0, 3, 0)).share < 1
    asyncio.run(engine.release(assignment, checkpoint=True))
    assert run(Engine(digits, backend), job, assignment.folder) == probed


def test_many_classes_get_a_discriminant_which_is_saved_as_it_was_scored(
    job_for, probed, digits, backend, tmp_path, monkeypatch
):
    monkeypatch.setattr("vit.engine.probe_run.MANY_CLASSES", 10)
    engine, job = Engine(digits, backend), job_for(tuned_blocks=0).replace(**PROBE)
    *_, deepest = run(engine, job, tmp_path / "many")
    assert deepest["val_loss"] < probed[-1]["val_loss"]
    still = job_for(lr=1e-30).replace(probe="many", epoch_size=32)
    [started] = run(engine, still, tmp_path / "trial")
    assert started["val_loss"] == pytest.approx(deepest["val_loss"], abs=0.02)

    refit = job.replace(probe="many", probe_depths=(3,), epochs=1, refit=True)
    run(engine, refit, tmp_path / "final")
    scores = asyncio.run(engine.evaluate(Assignment(refit, tmp_path / "final", tmp_path)))
    assert scores["test_acc"] > deepest["val_acc"] - 0.05
    assert scores["test_ece"] < 0.1  # uncalibrated, so the gain must suit the head


def test_weighted_classes_keep_ridge_regression(job_for, digits, tmp_path, monkeypatch):
    job = job_for(tuned_blocks=0).replace(**PROBE, objective="balanced")
    few = run(Engine(digits, CPU), job, tmp_path / "few")
    monkeypatch.setattr("vit.engine.probe_run.MANY_CLASSES", 10)
    assert run(Engine(digits, CPU), job, tmp_path / "many") == few


@pytest.fixture
def in_int8(monkeypatch):
    """As if the tiny backbone were wide."""
    if not HAS_INT8:
        pytest.skip("needs AVX2")
    monkeypatch.setattr("vit.training.backend.NARROWEST_IN_INT8", 0)


def last_epoch(job, data, folder):
    assignment = Assignment(job, folder, folder.parent)
    return asyncio.run(Engine(data, CPU).advance(assignment, 0, job.epochs, 60)).epochs[-1]


def test_a_score_from_int8_features_holds_for_the_float32_model(job_for, digits, tmp_path, request):
    job = job_for(tuned_blocks=0).replace(**PROBE)
    exact = last_epoch(job, digits, tmp_path / "exact")
    request.getfixturevalue("in_int8")
    rounded = last_epoch(job, digits, tmp_path / "probe")
    assert exact.int8_speedup is None and rounded.int8_speedup > 0
    assert rounded.scores != exact.scores
    assert read_history(tmp_path / "probe" / MODEL_FILE)[-1] == rounded

    still = job_for(lr=1e-30).replace(probe="probe", epoch_size=32)
    started = last_epoch(still, digits, tmp_path / "trial")
    assert started.scores["val_loss"] == pytest.approx(rounded.scores["val_loss"], abs=0.005)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_INT8, reason="needs AVX2")
def test_int8_costs_the_default_backbone_little_accuracy(digits, tmp_path, monkeypatch):
    source = open_source(fetch("vit_small_patch14_dinov2.lvd142m", tmp_path / "hub")[-1], print)
    backbone = source.backbone(digits.shape)
    write_whole(tmp_path / backbone.file, source.content())
    params = source.config.params.replace(patch_size=2, native_patch=14, depth=6, tuned_blocks=0)
    job = Job(params=params, epochs=1, task="classify", backbone=backbone, probe_depths=(6,))

    rounded = last_epoch(job, digits, tmp_path / "rounded")
    monkeypatch.setattr("vit.training.backend.HAS_INT8", False)
    exact = last_epoch(job, digits, tmp_path / "exact")
    assert rounded.int8_speedup and exact.scores["val_acc"] > 0.9
    assert rounded.scores["val_acc"] > exact.scores["val_acc"] - 0.015


@pytest.mark.usefixtures("in_int8")
def test_images_that_rounding_would_blur_are_probed_in_float32(job_for, digits, tmp_path):
    faint = replace(digits, images=128 + digits.images // 128)
    job = job_for(tuned_blocks=0).replace(**PROBE)
    assert last_epoch(job, faint, tmp_path / "probe").int8_speedup is None
    assert last_epoch(job.replace(trusts_int8=True), faint, tmp_path / "finer").int8_speedup


@pytest.mark.usefixtures("in_int8")
def test_a_larger_probe_goes_on_from_int8_features_as_if_in_one_pass(job_for, digits, tmp_path):
    job = job_for(tuned_blocks=0).replace(**PROBE)
    last_epoch(job.replace(epoch_size=100), digits, tmp_path / "scout")
    larger = last_epoch(job.replace(probe="scout"), digits, tmp_path / "larger")
    assert larger.int8_speedup
    assert larger.scores == pytest.approx(last_epoch(job, digits, tmp_path / "whole").scores)


@pytest.mark.parametrize("began_in_int8", [True, False])
def test_a_pass_keeps_its_precision(job_for, digits, tmp_path, in_int8, monkeypatch, began_in_int8):
    job, engine = job_for(tuned_blocks=0).replace(**PROBE), Engine(digits, CPU)
    assignment = Assignment(job, tmp_path / "again", tmp_path)
    with monkeypatch.context() as earlier:
        if not began_in_int8:
            earlier.setattr("vit.training.backend.HAS_INT8", False)
        whole = last_epoch(job, digits, tmp_path / "whole")
        while asyncio.run(engine.advance(assignment, 0, 3, 0)).share < 0.5:
            pass
        asyncio.run(engine.release(assignment, checkpoint=True))
    resumed = last_epoch(job, digits, assignment.folder)
    assert resumed.scores == whole.scores
    assert bool(resumed.int8_speedup) == began_in_int8


def trainer_for(job, digits, home, backend=CPU):
    trainer = Trainer(job.replace(epoch_size=128), DeviceData(digits, CPU.device), backend, home)
    trainer.draw_epoch(1)
    return trainer


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_each_block_moves_by_its_share_of_the_rate(job_for, digits, tmp_path, optimizer):
    def moves(layer_decay):
        job = job_for(tuned_blocks=2, layer_decay=layer_decay, optimizer=optimizer)
        trainer = trainer_for(job, digits, tmp_path)
        before = [block.up.weight.clone() for block in trainer.model.blocks]
        trainer.step()
        after = [block.up.weight for block in trainer.model.blocks]
        return torch.stack([(a - b).norm() for a, b in zip(after, before, strict=True)]).detach()

    even = moves(1.0)
    assert (even > 0).tolist() == [False, True, True]
    torch.testing.assert_close(moves(0.5), even * torch.tensor([0, 0.5, 1]), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("tuned_blocks", [1, 3])
@pytest.mark.parametrize("drop_type", ["none", "mask", "remove"])
def test_fine_tuning_can_be_captured(job_for, digits, tmp_path, drop_type, tuned_blocks, dtype):
    run(Engine(digits, CPU), job_for(tuned_blocks=0).replace(**PROBE), tmp_path / "probe")
    job = job_for(drop_type=drop_type, tuned_blocks=tuned_blocks, layer_decay=0.8)
    trainer = trainer_for(job.replace(probe="probe"), digits, tmp_path, Backend(CPU.device, dtype))
    before = trainer.optimiser.master.clone()
    check_capture(trainer)
    assert not torch.equal(trainer.optimiser.master, before)
