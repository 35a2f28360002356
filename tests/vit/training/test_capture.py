"""A GPU replays `Trainer.step` as a CUDA graph. These tests need no GPU to show that it can."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import get_args

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.vit.training.capture_guard import CaptureError, check_capture
from vit.device_data import DeviceData
from vit.params import DropType, Params
from vit.tasks import TASK_NAMES
from vit.training.backend import Backend
from vit.training.feed import StreamingFeed
from vit.training.job import Job
from vit.training.trainer import Trainer

TINY = {"dim": 16, "depth": 1, "patch_size": 2, "batch_size": 4}
ALL_ON = {
    "augment": "vary", "flip": True, "erase": 0.5, "mix": 0.5,
    "dropout": 0.1, "attn_dropout": 0.1, "drop_path": 0.1,
    "depth": 2,  # drop path spares the first block
}  # fmt: skip
OTHER_LABELS = {
    "regress": lambda labels: labels.astype(np.float32),
    "multilabel": lambda labels: np.tri(10, dtype=np.uint8)[labels],
}


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def make_trainer(data, task="classify", dtype=torch.float32, resident=True, **settings):
    objective = settings.pop("objective", "clean")
    params = Params(**TINY | settings)
    job = Job(params=params, epochs=1, task=task, objective=objective, epoch_size=16)
    if task in OTHER_LABELS:
        data = replace(data, labels=OTHER_LABELS[task](data.labels))
    cpu = torch.device("cpu")
    trainer = Trainer(job, DeviceData(data, cpu, resident), Backend(cpu, dtype))
    trainer.draw_epoch(1)
    if isinstance(trainer.feed, StreamingFeed):
        trainer.feed.follow(trainer.order)
        asyncio.run(trainer.feed.stage(range(trainer.steps), nullcontext))
    return trainer


def assert_trains_under_the_guard(trainer):
    before = trainer.optimiser.weights.clone()
    check_capture(trainer)
    assert trainer.steps_taken == 3
    assert trainer.loss_sum.isfinite()
    assert not torch.equal(trainer.optimiser.weights, before)


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("drop_type", get_args(DropType))
def test_every_task_and_drop_type_can_be_captured(digits, task, drop_type):
    assert_trains_under_the_guard(make_trainer(digits, task, drop_type=drop_type, **ALL_ON))


def test_weighted_classes_can_be_captured(digits):
    assert_trains_under_the_guard(make_trainer(digits, objective="balanced", **ALL_ON))


VARIANTS = {
    "all off": {"augment": "none", "label_smoothing": 0, "positions": "none"},
    "adamw": {"optimizer": "adamw", "schedule": "constant", "augment": "crop"},
    "block pattern": {"drop_type": "remove", "drop_pattern": "block", "positions": "sincos"},
    "class token": {"pool": "cls", "positions": "row_col", "patch_overlap": 1},
    "streamed": {"resident": False},
    "bf16": {"dtype": torch.bfloat16, "drop_type": "mask", "drop_pattern": "block", **ALL_ON},
}


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_other_paths_of_a_step_can_be_captured(digits, task, variant):
    assert_trains_under_the_guard(make_trainer(digits, task, **VARIANTS[variant]))


def plant(trainer, fault):
    """Every step now begins with `fault`."""
    step = trainer.step

    def faulty_step():
        fault()
        step()

    trainer.step = faulty_step


def read_in_the_backward_pass(x):
    x = x.clone().requires_grad_()
    x.register_hook(lambda grad: grad * grad.max().item())
    x.sum().backward()


def assign_under_a_mask(x):
    x[x > 0] = x.mean()


def attend_with_dropout(x):
    F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.5)


FORBIDDEN_CALLS = {
    "item": (lambda x: x.sum().item(), "_local_scalar_dense.* reads a tensor's value"),
    "branch": (lambda x: x if x.any() else -x, "_local_scalar_dense.* reads a tensor's value"),
    "backward": (read_in_the_backward_pass, "_local_scalar_dense.* reads a tensor's value"),
    "nonzero": (lambda x: x.nonzero(), "nonzero.* has a shape that depends"),
    "boolean indexing": (lambda x: x[x > 0], "index.Tensor has a shape that depends"),
    "constant": (lambda x: x + torch.tensor([1.0, 2.0]), "lift_fresh.* from host data"),
    "list of indices": (lambda x: x[[1, 0]], "lift_fresh.* from host data"),
    "no generator": (torch.rand_like, "rand_like.* without the trial's generator"),
    "another generator": (
        lambda x: x.normal_(generator=torch.Generator()),
        "normal_.* without the trial's generator",
    ),
    "attention dropout": (attend_with_dropout, "bernoulli.* without the trial's generator"),
    "tolist": (lambda x: x.tolist(), "tolist waits"),
    "numpy": (lambda x: x.numpy(), "numpy waits"),
    "asarray": (np.asarray, "numpy waits"),
    "cpu": (lambda x: x.cpu(), "cpu waits"),
    "masked assignment": (assign_under_a_mask, "masked assignment waits"),
    "index_put": (lambda x: x.index_put_((x > 0,), x.mean()), "masked assignment waits"),
    "eigh": (torch.linalg.eigh, "linalg.eigh waits"),
}


@pytest.mark.parametrize(("call", "message"), FORBIDDEN_CALLS.values(), ids=FORBIDDEN_CALLS)
def test_the_guard_rejects_a_call_that_a_graph_cannot_hold(digits, call, message):
    trainer = make_trainer(digits)
    plant(trainer, lambda: call(torch.eye(2)))
    with pytest.raises(CaptureError, match=message):
        check_capture(trainer)


CHANGING_CALLS = {  # of the step's number, which is 0 in the warm-up
    "scalar": (lambda step: torch.ones(1) * 0.5**step, r"mul.*0\.5.*\n.*mul.*0\.25"),
    "shape": (lambda step: torch.ones(step), r"ones.*\[1\].*\n.*ones.*\[2\]"),
    "op": (lambda step: (torch.sin, torch.cos)[step % 2](torch.ones(1)), r"cos.*\n.*sin"),
}


@pytest.mark.parametrize(("call", "message"), CHANGING_CALLS.values(), ids=CHANGING_CALLS)
def test_the_guard_rejects_steps_that_differ(digits, call, message):
    trainer, steps = make_trainer(digits), count()
    plant(trainer, lambda: call(next(steps)))
    with pytest.raises(CaptureError, match=f"two steps differ.*\n.*{message}"):
        check_capture(trainer)


OWNERS = {  # by the guard's name for a tensor: the object that holds it, and as which attribute
    "loss_sum": lambda trainer: (trainer, "loss_sum"),
    "moments": lambda trainer: (trainer.optimiser, "moments"),
    "weights": lambda trainer: (trainer.optimiser, "weights"),
    "head.bias": lambda trainer: (trainer.model.head.bias, "data"),
}


@pytest.mark.parametrize("name", OWNERS)
def test_the_guard_rejects_state_that_is_replaced_rather_than_updated(digits, name):
    trainer = make_trainer(digits)
    owner, attribute = OWNERS[name](trainer)
    plant(trainer, lambda: setattr(owner, attribute, getattr(owner, attribute).clone()))
    with pytest.raises(CaptureError, match=f"^{name} moved to new storage"):
        check_capture(trainer)


def test_the_warm_up_may_do_what_a_captured_step_may_not(digits):
    trainer, steps = make_trainer(digits), count()
    plant(trainer, lambda: next(steps) or torch.tensor([1.0]).item())
    assert_trains_under_the_guard(trainer)
