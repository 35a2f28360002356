"""Each kernel against its definition: in Triton's interpreter, or in bf16 where there is a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from vit.model import ViT
from vit.ops.op_sets import PLAIN, fused
from vit.params import Params
from vit.shapes import Head

pytest.importorskip("triton")
ON_GPU = torch.cuda.is_available()
DEVICE, DTYPE = ("cuda", torch.bfloat16) if ON_GPU else ("cpu", torch.float32)
pytestmark = [pytest.mark.gpu] if ON_GPU else []


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random(*shape, scale=1.0):
    return (torch.randn(shape, device=DEVICE) * scale).to(DTYPE).requires_grad_()


def assert_near(ours, truth, tolerance):
    error = (ours.double() - truth.double()).norm() / truth.double().norm()
    assert error < (0.02 if ON_GPU else tolerance)


def compare(name, *arguments, tolerance=1e-5):
    def outputs_and_gradients(ops, dtype):
        inputs = [each.to(dtype) if torch.is_tensor(each) else each for each in arguments]
        outputs = getattr(ops, name)(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        torch.manual_seed(1)
        seeds = [torch.randn(each.shape, device=DEVICE).to(DTYPE).to(dtype) for each in outputs]
        leaves = [each for each in inputs if torch.is_tensor(each) and each.requires_grad]
        return [*outputs, *torch.autograd.grad(outputs, leaves, seeds)]

    truths = outputs_and_gradients(PLAIN, torch.float64)
    for ours, truth in zip(outputs_and_gradients(fused(), DTYPE), truths, strict=True):
        assert_near(ours, truth, tolerance)


@pytest.mark.parametrize(
    ("dim", "dropout_mask"), [(32, "none"), (192, "image"), (192, "element"), (768, "none")]
)
def test_add_norm(dim, dropout_mask):
    shape = (3, 13, dim)
    masks = {"none": None, "image": random(3, 1, 1).detach(), "element": random(*shape).detach()}
    x, branch, bias = random(*shape), random(*shape), random(dim)
    compare("add_norm", x, branch, bias, masks[dropout_mask], random(dim), random(dim))


def test_norm_without_a_branch_over_more_tiles_than_programs(monkeypatch):
    monkeypatch.setattr("vit.ops.add_norm.PROGRAMS", 2)
    compare("add_norm", random(5, 17, 192), None, None, None, random(192), random(192))


@pytest.mark.parametrize(
    ("tokens", "queries", "dim", "heads"),
    [
        *[(tokens, tokens, 128, 2) for tokens in (1, 16, 17, 64, 65, 80, 81, 145)],
        (65, 1, 128, 2),
        (50, 50, 32, 2),
        (70, 70, 96, 2),
    ],
)
def test_attention(tokens, queries, dim, heads):
    weight = random(3 * dim, dim, scale=dim**-0.5)
    compare("attend", random(2, tokens, dim), weight, random(3 * dim), heads, queries, None)


def test_attention_that_no_kernel_covers_runs_the_definition():
    x, weight, bias = random(2, 5, 128), random(384, 128, scale=0.1), random(384)
    compare("attend", x, weight, bias, 1, 5, None)
    compare("attend", x, weight, bias, 2, 5, random(2, 2, 5, 5).detach())


@pytest.mark.parametrize(("rows", "dim", "hidden"), [(7, 32, 128), (150, 72, 216), (9, 768, 768)])
def test_mlp(rows, dim, hidden):
    up, down = (random(hidden, dim, scale=dim**-0.5) for _ in range(2))
    compare("mlp", random(2, rows, dim), up, random(hidden), down, tolerance=4e-3)


@pytest.mark.parametrize("ops", [PLAIN, fused()], ids=lambda ops: ops.name)
def test_adamw_matches_torch(ops):
    master = torch.randn(1500, device=DEVICE)
    weights, moments = master.to(DTYPE), torch.zeros(2, 1500, device=DEVICE)
    theirs = master.clone().requires_grad_()
    optimiser = torch.optim.AdamW([theirs], 0.01, (0.9, 0.99), weight_decay=0.5)
    for step in (1, 2, 3):
        grad = random(1500).detach()
        rate, count = (torch.tensor([value], device=DEVICE) for value in (0.01, step))
        ops.adamw(master, weights, grad, moments, rate, count, 0.5)
        theirs.grad = grad.float()
        optimiser.step()
    torch.testing.assert_close(master, theirs.detach())
    assert torch.equal(weights, master.to(DTYPE))


@pytest.mark.parametrize("pool", ["mean", "cls"])
def test_a_whole_model_has_the_gradients_of_plain_ops(pool):
    params = Params(
        dim=32, depth=2, patch_size=2, pool=pool, dropout=0.1, drop_path=0.3, drop_type="remove"
    )
    images, results = torch.randn(4, 1, 8, 8, device=DEVICE), []
    for ops in (fused(), PLAIN):
        with torch.device(DEVICE):
            generator = torch.Generator(DEVICE).manual_seed(0)
            model = ViT(params, (8, 8, 1), Head(3), generator, ops).to(DTYPE)
        grads = torch.autograd.grad(model(images).square().sum(), list(model.parameters()))
        results.append(torch.cat([grad.flatten() for grad in grads]))
    assert_near(*results, tolerance=4e-3)


@pytest.mark.skipif(ON_GPU, reason="slow, and needs no GPU")
def test_kernels_build_within_each_targets_shared_memory():
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("build_kernels.py")
    built = json.loads(subprocess.check_output([sys.executable, script], env=environment))
    for target, kilobytes in {"80": 163, "86": 99, "89": 99, "90": 227}.items():
        assert len(built[target]) == 8
        assert max(built[target].values()) <= kilobytes * 1024, built[target]
