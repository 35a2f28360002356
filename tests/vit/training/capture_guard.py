"""Checks on a CPU that `Trainer.step` would work as a CUDA graph.

A graph records the kernels of one step, with their addresses and scalar arguments, and replays
them without Python. So a step must not wait for the GPU, upload from the host, depend on a Python
value that changes, or leave its results at a new address.

Triton's kernels, and branches that only a GPU takes, are left to the tests marked `gpu`.
"""

from itertools import zip_longest

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

# On a CPU these reach the dispatcher as nothing, or as an op with no tag.
WAITING_FUNCTIONS = {
    Tensor.tolist: "tolist",
    Tensor.numpy: "numpy",
    Tensor.__array__: "numpy",
    Tensor.cpu: "cpu",
    torch.linalg.eigh: "linalg.eigh",  # the host reads whether it converged
}
ASSIGNMENTS = {Tensor.__setitem__, Tensor.index_put, Tensor.index_put_}


class CaptureError(AssertionError):
    """A CUDA graph could not capture the step, or would replay it wrongly."""


def check_capture(trainer):
    """Takes three steps. Raises `CaptureError` at the first fault."""
    addresses = _addresses(trainer)
    trainer.step()  # the warm-up of `CudaLane`, in which caches may be filled
    traces = []
    for _ in range(2):
        with _FunctionGuard(), _OpGuard(trainer.generator) as guard:
            trainer.step()
        traces.append(guard.trace)
        for name, address in _addresses(trainer).items():
            if address != addresses.get(name):
                raise CaptureError(f"{name} moved to new storage: update it in place")
    for first, second in zip_longest(*traces):
        if first != second:
            raise CaptureError(f"two steps differ, but a graph repeats one:\n{first}\n{second}")


class _OpGuard(TorchDispatchMode):
    """Sees every op, also those of the backward pass."""

    def __init__(self, generator):
        super().__init__()
        self.generator, self.trace = generator, []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if Tag.data_dependent_output in op.tags:
            raise CaptureError(f"{op} reads a tensor's value on the host")
        if Tag.dynamic_output_shape in op.tags and not _is_integer_indexing(op, args):
            raise CaptureError(f"{op} has a shape that depends on a tensor's values")
        if op is aten.lift_fresh.default:
            raise CaptureError(f"{op} makes a tensor from host data")
        if _draws_numbers(op, args, kwargs) and not self._has_generator(args, kwargs):
            raise CaptureError(f"{op} draws without the trial's generator")
        self.trace.append(f"{op}{_describe([*args, *kwargs.items()])}")
        return op(*args, **kwargs)

    def _has_generator(self, args, kwargs):
        # The dispatcher may wrap a generator anew, so `is` would not do.
        return any(
            isinstance(each, torch.Generator) and each._cdata == self.generator._cdata
            for each in (*args, *kwargs.values())
        )


class _FunctionGuard(TorchFunctionMode):
    """Sees the calls that wait for a GPU but leave no sign in a CPU's ops.

    PyTorch turns it off inside each call, so it does not see into the backward pass.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in WAITING_FUNCTIONS:
            raise CaptureError(f"{WAITING_FUNCTIONS[function]} waits for the GPU")
        if function in ASSIGNMENTS and _has_mask(args[1]):
            raise CaptureError("masked assignment waits for the GPU: use `where` or `masked_fill`")
        return function(*args, **(kwargs or {}))


def _is_integer_indexing(op, args):
    return op is aten.index.Tensor and not _has_mask(args[1])


def _has_mask(index):
    if isinstance(index, list | tuple):
        return any(map(_has_mask, index))
    return isinstance(index, Tensor) and index.dtype in (torch.bool, torch.uint8)


def _draws_numbers(op, args, kwargs):
    """Attention has the tag for the sake of its dropout, even when that is off."""
    if Tag.nondeterministic_seeded not in op.tags:
        return False
    names = [argument.name for argument in op._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs  # defaults are left out
    return "dropout_p" not in names or given.get("dropout_p", 0) > 0


def _describe(argument):
    """What a graph fixes: the layout of a tensor, and the value of anything else."""
    match argument:
        case Tensor():
            return argument.dtype, argument.shape, argument.stride(), argument.storage_offset()
        case torch.Generator():
            return "generator"
        case list() | tuple():
            return [_describe(each) for each in argument]
    return argument


def _addresses(trainer):
    """With each address goes its storage, so that no new tensor can be given the same memory."""
    state = trainer.state() | {"weights": trainer.optimiser.weights}
    del state["generator"]  # a copy; a graph follows the generator itself
    state |= dict(trainer.model.named_parameters())
    return {name: (each.data_ptr(), each.untyped_storage()) for name, each in state.items()}
