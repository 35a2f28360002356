"""The MLP, with GELU inside its first product and GELU's slope inside the backward one.

The hidden layer is a step's largest memory traffic, so the slope is kept as one byte: it lies in
(-0.13, 1.13), and steps of 1/200 are as fine as bf16's are near 1.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vit.ops.sums import sum_columns

FORWARD = {"ROWS": 64, "COLUMNS": 128, "DEPTH": 64, "num_warps": 4, "num_stages": 3}
BACKWARD = {"ROWS": 64, "COLUMNS": 128, "DEPTH": 64, "num_warps": 4, "num_stages": 3}
SLOPE_STEPS, SLOPE_ZERO = tl.constexpr(200.0), tl.constexpr(27.0)


@triton.jit
def _product(
    xs, weights, rows,
    DIM: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):  # fmt: skip
    """This program's tile of xs (rows, DIM) @ weights (HIDDEN, DIM).T, and where it lies."""
    across: tl.constexpr = (HIDDEN + COLUMNS - 1) // COLUMNS
    band = tl.program_id(0) // across
    row = band.to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tile = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, DIM, DEPTH):
        k = start + tl.arange(0, DEPTH)
        x = tl.load(xs + row * DIM + k[None, :], (row < rows) & (k[None, :] < DIM), 0.0)
        w = tl.load(
            weights + column * DIM + k[:, None], (column < HIDDEN) & (k[:, None] < DIM), 0.0
        )
        tile = tl.dot(x, w, tile)
    return tile, band, column, row * HIDDEN + column, (row < rows) & (column < HIDDEN)


@triton.jit
def _tanh(x, HARDWARE: tl.constexpr):
    if HARDWARE:
        y = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    else:
        y = 2 * tl.sigmoid(2 * x) - 1
    return y


@triton.jit(do_not_specialize=["rows"])
def mlp_forward(
    xs, up, bias, hidden, slopes, rows,
    DIM: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):  # fmt: skip
    h, _, column, at, inside = _product(xs, up, rows, DIM, HIDDEN, ROWS, COLUMNS, DEPTH)
    h += tl.load(bias + column, column < HIDDEN, 0.0)
    # GELU's tanh form is within 5e-4 of the exact one, which bf16 cannot tell apart.
    square = h * h
    t = _tanh(h * (0.7978846 + 0.0356774 * square), xs.dtype.element_ty == tl.bfloat16)
    share = 0.5 + 0.5 * t
    tl.store(hidden + at, h * share, inside)
    slope = share + h * (1 - t * t) * (0.3989423 + 0.0535161 * square)
    # Adding 2**23 rounds to a whole number and leaves it in the low bits.
    byte = (slope * SLOPE_STEPS + (SLOPE_ZERO + 8388608.0)).to(tl.int32, bitcast=True)
    tl.store(slopes + at, byte.to(tl.uint8), inside)


@triton.jit(do_not_specialize=["rows"])
def mlp_backward(
    d_outs, down, slopes, d_hidden, parts, rows,
    DIM: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):  # fmt: skip
    d_h, band, column, at, inside = _product(d_outs, down, rows, DIM, HIDDEN, ROWS, COLUMNS, DEPTH)
    d_h *= (tl.load(slopes + at, inside, 0).to(tl.float32) - SLOPE_ZERO) * (1 / SLOPE_STEPS)
    tl.store(d_hidden + at, d_h, inside)
    tl.store(parts + band * HIDDEN + column, tl.sum(d_h, 0, keep_dims=True), column < HIDDEN)


def _grid(rows: int, width: int, tiles: dict[str, int]) -> tuple[int]:
    return (triton.cdiv(rows, tiles["ROWS"]) * triton.cdiv(width, tiles["COLUMNS"]),)


class MLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, up: Tensor, bias: Tensor, down: Tensor) -> Tensor:
        flat = x.contiguous().flatten(0, 1)
        rows, (width, dim) = len(flat), up.shape
        hidden = x.new_empty(rows, width)
        slopes = torch.empty_like(hidden, dtype=torch.uint8)
        mlp_forward[_grid(rows, width, FORWARD)](
            flat, up, bias, hidden, slopes, rows, dim, width, **FORWARD
        )
        ctx.save_for_backward(flat, up, down, hidden, slopes)
        return (hidden @ down).view_as(x)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        flat, up, down, hidden, slopes = ctx.saved_tensors
        d_flat = d_out.contiguous().flatten(0, 1)
        rows, (width, dim) = len(flat), up.shape
        d_down = hidden.T @ d_flat
        d_hidden = torch.empty_like(hidden)
        parts = flat.new_empty(triton.cdiv(rows, BACKWARD["ROWS"]), width, dtype=torch.float32)
        mlp_backward[_grid(rows, width, BACKWARD)](
            d_flat, down, slopes, d_hidden, parts, rows, dim, width, **BACKWARD
        )
        d_up = d_hidden.T @ flat
        return (d_hidden @ up).view_as(d_out), d_up, sum_columns(parts, up.dtype), d_down


mlp = MLP.apply
