"""The engine on the CPU, and through graphs and lanes where there is a GPU."""

import asyncio
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save

from vit.device_data import DeviceData
from vit.engine.engine import Engine
from vit.engine.protocol import CHECKPOINT_FILE, Assignment, Diverged
from vit.model_config import MODEL_FILE
from vit.ops.op_sets import PLAIN
from vit.params import Params
from vit.predictor import Predictor
from vit.tensor_files import read_metadata
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer

SMALL = {"dim": 32, "depth": 2, "patch_size": 2, "batch_size": 32}
NOISY = SMALL | {
    "drop_type": "mask", "drop_until": 0.6, "dropout": 0.1, "drop_path": 0.1,
    "flip": True, "erase": 0.3, "mix": 0.5,
}  # fmt: skip


@pytest.fixture
def engine(digits, backend):
    return Engine(digits, backend)


def assign(folder, settings=SMALL, epochs=2, **job):
    return Assignment(Job(params=Params(**settings), epochs=epochs, task="classify", **job), folder)


async def finish(engine, assignment):
    history, epochs = [], assignment.job.epochs
    while len(history) < epochs:
        history += (await engine.advance(assignment, len(history), epochs, 0.01)).epochs
    await engine.release(assignment)
    return history


def train(engine, *assignments):
    async def together():
        return await asyncio.gather(*(finish(engine, each) for each in assignments))

    return asyncio.run(together())


def same_weights(first, second):
    ours, theirs = load_file(first.folder / MODEL_FILE), load_file(second.folder / MODEL_FILE)
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_weights_depend_on_settings_and_seed_alone(engine, tmp_path):
    alone, packed = assign(tmp_path / "alone", NOISY), assign(tmp_path / "packed", NOISY)
    reseeded = assign(tmp_path / "reseeded", NOISY, seed=1)
    other = SMALL | {"drop_type": "remove", "pool": "cls", "attn_dropout": 0.1}
    train(engine, alone)
    train(engine, assign(tmp_path / "other", other), packed, reseeded)
    assert same_weights(alone, packed)
    assert not same_weights(alone, reseeded)


def test_streamed_data_gives_the_same_weights(engine, digits, tmp_path):
    resident, streamed = assign(tmp_path / "resident", NOISY), assign(tmp_path / "streamed", NOISY)
    [first] = train(engine, resident)
    engine.data = DeviceData(digits, engine.backend.device, resident=False)
    [second] = train(engine, streamed)
    assert same_weights(resident, streamed)
    assert first[-1].scores["robust_acc"] == second[-1].scores["robust_acc"]


@pytest.mark.parametrize("pauses", [1, 2, 3, 50])
def test_a_resumed_trial_has_the_same_weights_bit_for_bit(engine, tmp_path, pauses):
    whole, broken = assign(tmp_path / "whole", NOISY), assign(tmp_path / "broken", NOISY)
    for _ in range(pauses):
        share = asyncio.run(engine.advance(broken, 0, 2, seconds=0)).share
    asyncio.run(engine.release(broken, checkpoint=True))
    assert asyncio.run(engine.advance(broken, 0, 0, seconds=0)).share == share
    histories = train(engine, whole, broken)
    assert same_weights(whole, broken)
    for ours, theirs in zip(*histories, strict=True):
        assert replace(ours, seconds=0) == replace(theirs, seconds=0)


def test_a_checkpoint_from_another_kind_of_device_goes_on(engine, tmp_path):
    assignment = assign(tmp_path, NOISY)
    [first] = asyncio.run(engine.advance(assignment, 0, 1, seconds=60)).epochs
    asyncio.run(engine.release(assignment, checkpoint=True))
    file, size = tmp_path / CHECKPOINT_FILE, 5056 if engine.backend.is_gpu else 16
    foreign = load_file(file) | {"generator": torch.zeros(size, dtype=torch.uint8)}
    file.write_bytes(save(foreign, read_metadata(file)))
    assert asyncio.run(engine.advance(assignment, 0, 0, seconds=0)).share == 0.5
    [[kept, second]] = train(engine, assignment)
    assert kept == first and second.scores["val_loss"] < first.scores["val_loss"]


def test_a_checkpoint_that_was_cut_short_is_passed_over(engine, tmp_path):
    whole, broken = assign(tmp_path / "whole"), assign(tmp_path / "broken")
    asyncio.run(engine.advance(broken, 0, 1, seconds=60))
    asyncio.run(engine.release(broken, checkpoint=True))
    checkpoint = broken.folder / CHECKPOINT_FILE
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    train(engine, whole, broken)
    assert same_weights(whole, broken)


def test_dropping_stops_when_told_and_its_real_rate_is_logged(engine, tmp_path):
    settings = SMALL | {"drop_type": "remove", "drop_prob": 0.6, "min_keep": 12, "drop_until": 0.5}
    [history] = train(engine, assign(tmp_path, settings))
    assert [epoch.scores["drop_rate"] for epoch in history] == [0.25, 0]


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_it_learns_and_the_saved_model_scores_the_same(engine, digits, tmp_path, optimizer):
    settings = SMALL | {"patch_size": 4, "augment": "none", "optimizer": optimizer, "lr": 3e-3}
    [history] = train(engine, assign(tmp_path, settings, epochs=8))
    predictor = Predictor.load(tmp_path / MODEL_FILE)
    predictions = predictor.predict(digits.images[digits.val]).argmax(1)
    assert history[-1].scores["val_acc"] > 0.85
    accuracy = (predictions == digits.labels[digits.val]).mean()
    assert accuracy == pytest.approx(
        history[-1].scores["val_acc"], abs=0.011 if engine.backend.is_gpu else 1e-5
    )


def test_a_diverged_trial_ends_within_its_first_epoch(engine, tmp_path):
    assignment = assign(tmp_path, SMALL | {"lr": 1e6, "batch_size": 8})
    with pytest.raises(Diverged, match=r"by step \d\d?$"):
        train(engine, assignment)


def test_trials_get_room_in_order_and_a_large_one_is_not_starved(engine, tmp_path):
    small, large, late = (assign(tmp_path / name) for name in ("small", "large", "late"))

    def admit(assignment, alone=False):
        return asyncio.run(engine.admit(assignment, alone, seconds=0))

    assert [admit(small), admit(large, alone=True), admit(late)] == [True, False, False]
    asyncio.run(engine.release(small))
    assert [admit(late), admit(large, alone=True)] == [False, True]
    asyncio.run(engine.release(large))
    assert admit(late)


@pytest.mark.gpu
def test_kernels_learn_as_well_as_plain_ops_and_float32(digits, tmp_path):
    gpu, scores = torch.device("cuda", 0), []
    for index, backend in enumerate(
        [Backend.best(True), Backend(gpu, torch.bfloat16, PLAIN), Backend(gpu)]
    ):
        settings = SMALL | {"patch_size": 4, "augment": "none"}
        runs = [assign(tmp_path / f"{index}-{seed}", settings, 12, seed=seed) for seed in range(3)]
        scores.append(
            sum(each[-1].scores["val_acc"] for each in train(Engine(digits, backend), *runs)) / 3
        )
    assert min(scores) > 0.9
    assert scores[0] > max(scores) - 0.015


@pytest.mark.gpu
def test_new_rates_and_depths_compile_nothing_and_memory_stays_flat(digits, tmp_path, monkeypatch):
    import triton

    engine, compiled, held = Engine(digits, Backend.best(True)), [], []
    for index in range(200):
        settings = {"drop_type": "remove", "drop_prob": index % 19 / 20, "depth": 1 + index % 5}
        train(engine, assign(tmp_path / str(index), SMALL | settings, 1, epoch_size=64))
        held.append(torch.cuda.memory_reserved())
        if index == 0:
            hook = lambda **call: compiled.append(call["repr"])  # noqa: E731
            monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", hook)
    assert compiled == []
    assert max(held[100:]) <= max(held[:100]) * 1.1


def test_timing_weighs_the_steps_that_drop_and_those_that_do_not(digits, monkeypatch):
    engine, elapsed, step = Engine(digits, Backend.best(False)), [0.0], Trainer.step

    def costed_step(trainer):
        elapsed[0] += 1 if trainer.model.token_drop.active else 4
        step(trainer)

    monkeypatch.setattr(Trainer, "step", costed_step)
    monkeypatch.setattr("time.perf_counter", lambda: elapsed[0])
    job = Job(params=Params(**SMALL, drop_type="remove", drop_until=0.2), epochs=1, task="classify")
    assert asyncio.run(engine.throughput(job, 0.1)) == pytest.approx(32 / (0.2 + 0.8 * 4))
