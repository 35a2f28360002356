"""Residual add, bias, dropout and LayerNorm: one pass over the stream each way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vit.ops.plain import NORM_EPS
from vit.ops.sums import sum_columns

TILE = 1024  # elements that a program holds at once
PROGRAMS = 1056  # of the backward pass: enough to fill a GPU, few enough to sum quickly
WARPS = 2


@triton.jit
def _standardise(x, inside, DIM: tl.constexpr, EPS: tl.constexpr):
    centred = tl.where(inside, x - tl.sum(x, 1, keep_dims=True) / DIM, 0.0)
    inverse_std = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / DIM + EPS)
    return centred * inverse_std, inverse_std


@triton.jit
def _load_drop_mask(drop_masks, row, at, inside, rows, tokens, EACH_IMAGE: tl.constexpr):
    if EACH_IMAGE:
        drop_mask = tl.load(drop_masks + row // tokens, row < rows, 0.0)
    else:
        drop_mask = tl.load(drop_masks + at, inside, 0.0)
    return drop_mask.to(tl.float32)


@triton.jit(do_not_specialize=["rows", "tokens"])
def add_norm_forward(
    xs, branches, bias, drop_masks, scale, shift, sums, normed, rows, tokens,
    EACH_IMAGE: tl.constexpr, DIM: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr,
    EPS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, PADDED)[None, :]
    at, inside = row.to(tl.int64) * DIM + column, (row < rows) & (column < DIM)
    x = tl.load(xs + at, inside, 0.0).to(tl.float32)
    if branches is not None:
        branch = tl.load(branches + at, inside, 0.0).to(tl.float32)
        branch += tl.load(bias + column, column < DIM, 0.0)
        if drop_masks is not None:
            branch *= _load_drop_mask(drop_masks, row, at, inside, rows, tokens, EACH_IMAGE)
        x += branch
        tl.store(sums + at, x, inside)
    x, _ = _standardise(x, inside, DIM, EPS)
    x = x * tl.load(scale + column, column < DIM) + tl.load(shift + column, column < DIM)
    tl.store(normed + at, x, inside)


@triton.jit(do_not_specialize=["rows", "tokens"])
def add_norm_backward(
    sums, drop_masks, scale, d_sums, d_normed, d_xs, d_branches, parts, rows, tokens,
    EACH_IMAGE: tl.constexpr, DIM: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr,
    EPS: tl.constexpr,
):  # fmt: skip
    column = tl.arange(0, PADDED)[None, :]
    weight = tl.load(scale + column, column < DIM, 0.0).to(tl.float32)
    d_bias = tl.zeros((ROWS, PADDED), tl.float32)
    d_scale = tl.zeros((ROWS, PADDED), tl.float32)
    d_shift = tl.zeros((ROWS, PADDED), tl.float32)
    for start in range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        at, inside = row.to(tl.int64) * DIM + column, (row < rows) & (column < DIM)
        x = tl.load(sums + at, inside, 0.0).to(tl.float32)
        d_out = tl.load(d_normed + at, inside, 0.0).to(tl.float32)
        d_x = tl.load(d_sums + at, inside, 0.0).to(tl.float32)
        x, inverse_std = _standardise(x, inside, DIM, EPS)
        d_scale += d_out * x
        d_shift += d_out
        d_out *= weight
        along = tl.sum(d_out, 1, keep_dims=True) + x * tl.sum(d_out * x, 1, keep_dims=True)
        d_x += (d_out - along / DIM) * inverse_std
        tl.store(d_xs + at, d_x, inside)
        if drop_masks is not None:
            d_x *= _load_drop_mask(drop_masks, row, at, inside, rows, tokens, EACH_IMAGE)
            tl.store(d_branches + at, d_x, inside)
        d_bias += d_x
    part = parts + tl.program_id(0) * 3 * DIM + column
    tl.store(part, tl.sum(d_bias, 0, keep_dims=True), column < DIM)
    tl.store(part + DIM, tl.sum(d_scale, 0, keep_dims=True), column < DIM)
    tl.store(part + 2 * DIM, tl.sum(d_shift, 0, keep_dims=True), column < DIM)


def _layout(x: Tensor, drop_mask: Tensor | None) -> tuple[int, dict[str, Any]]:
    """The number of tiles, and the arguments that both kernels share."""
    batch, tokens, dim = x.shape
    padded = triton.next_power_of_2(dim)
    return triton.cdiv(batch * tokens, max(TILE // padded, 1)), {
        "rows": batch * tokens,
        "tokens": tokens,
        "EACH_IMAGE": drop_mask is not None and drop_mask.shape[2] == 1,
        "DIM": dim,
        "PADDED": padded,
        "ROWS": max(TILE // padded, 1),
        "EPS": NORM_EPS,
        "num_warps": WARPS,
    }


class AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        branch: Tensor | None,
        bias: Tensor | None,
        drop_mask: Tensor | None,
        scale: Tensor,
        shift: Tensor,
    ) -> tuple[Tensor, Tensor]:
        x = x.contiguous()
        total, normed = x if branch is None else torch.empty_like(x), torch.empty_like(x)
        branch = None if branch is None else branch.contiguous()
        tiles, layout = _layout(x, drop_mask)
        add_norm_forward[(tiles,)](
            x, branch, bias, drop_mask, scale, shift, total, normed, **layout
        )
        ctx.save_for_backward(total, drop_mask, scale)
        ctx.has_branch = branch is not None
        return total, normed

    @staticmethod
    def backward(ctx: Any, d_total: Tensor, d_normed: Tensor) -> tuple[Tensor | None, ...]:
        total, drop_mask, scale = ctx.saved_tensors
        tiles, layout = _layout(total, drop_mask)
        d_x = torch.empty_like(total)
        d_branch = d_x if drop_mask is None else torch.empty_like(total)
        parts = total.new_empty(min(tiles, PROGRAMS), 3 * len(scale), dtype=torch.float32)
        add_norm_backward[(len(parts),)](
            total, drop_mask, scale, d_total.contiguous(), d_normed.contiguous(),
            d_x, d_branch, parts, **layout,
        )  # fmt: skip
        d_bias, d_scale, d_shift = sum_columns(parts, scale.dtype).chunk(3)
        if not ctx.has_branch:
            return d_x, None, None, None, d_scale, d_shift
        return d_x, d_branch, d_bias, None, d_scale, d_shift


add_norm = AddNorm.apply
