"""Builds the widest model's kernels for each target, with no GPU; prints their shared memory."""

import json

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from vit.model import ViT
from vit.ops.op_sets import fused
from vit.params import Params
from vit.shapes import Head
from vit.training.optimiser import Optimiser

launches = {}


def note_launch(kernel, *values, grid, warmup, **named):
    options = {key: named.pop(key) for key in ("num_warps", "num_stages") if key in named}
    arguments = dict(zip(kernel.arg_names, values, strict=False)) | named
    signature, constants, aligned = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        value = arguments[parameter.name]
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = mangle_type(value)
            if torch.is_tensor(value):
                aligned[(index,)] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, signature, constants, aligned)
    launches.setdefault(f"{kernel.fn.__module__}.{kernel.fn.__name__}", []).append(
        (source, options)
    )


def shared_bytes(source, options, target):
    return triton.compile(source, GPUTarget("cuda", target, 32), options).metadata.shared


JITFunction.run = note_launch
model = ViT(Params(dim=768, depth=1, dropout=0.1), (8, 8, 1), Head(2), ops=fused())
optimiser = Optimiser(model, torch.bfloat16)
model(torch.zeros(2, 1, 8, 8)).sum().backward()
optimiser._adamw(optimiser.other_spans, optimiser.weights, torch.ones(1), torch.ones(1).long(), 0.0)
built = {
    target: {
        name: shared_bytes(*calls[len(calls) // 2], target) for name, calls in launches.items()
    }
    for target in (80, 86, 89, 90)
}
print(json.dumps(built))
