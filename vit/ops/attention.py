"""Flash attention on the packed QKV matrix: no transposes, no atomics, any token count.

A class token leaves counts like 65 and 257, just past a whole tile, so a short remainder gets a
short tile. The count is a run-time argument: a new drop rate compiles nothing.
"""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from vit.ops import plain
from vit.ops.sums import sum_columns

LARGEST_HEAD = 64

FORWARD = {"TILE": 64, "num_warps": 4, "num_stages": 3}
BACKWARD = {"TILE": 64, "num_warps": 4, "num_stages": 1}
TAIL = tl.constexpr(16)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _in_tiles(count, TILE: tl.constexpr):
    """How many of `count` rows go in whole tiles. The rest fit in one tail."""
    return (count + TILE - TAIL - 1) // TILE * TILE


@triton.jit
def _rows(start, count, STRIDE: tl.constexpr, ROWS: tl.constexpr, HEAD: tl.constexpr):
    """Offsets and mask of one head's rows from `start`, padded to a width that `tl.dot` takes."""
    row = start + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, 16 if HEAD <= 16 else 32 if HEAD <= 32 else 64)[None, :]
    return row * STRIDE + column, (row < count) & (column < HEAD)


@triton.jit
def _load(matrix, start, count, STRIDE: tl.constexpr, ROWS: tl.constexpr, HEAD: tl.constexpr):
    at, inside = _rows(start, count, STRIDE, ROWS, HEAD)
    return tl.load(matrix + at, inside, 0.0)


@triton.jit
def _store(matrix, tile, start, count, STRIDE: tl.constexpr, HEAD: tl.constexpr):
    at, inside = _rows(start, count, STRIDE, tile.shape[0], HEAD)
    tl.store(matrix + at, tile, inside)


@triton.jit
def _keys(q, qkv, start, tokens, DIM: tl.constexpr, HEAD: tl.constexpr, ROWS: tl.constexpr):
    """A tile of keys, their values, and the queries' scores on them in base 2."""
    k = _load(qkv + DIM, start, tokens, 3 * DIM, ROWS, HEAD)
    v = _load(qkv + 2 * DIM, start, tokens, 3 * DIM, ROWS, HEAD)
    padding = tl.where(start + tl.arange(0, ROWS) < tokens, 0.0, -float("inf"))
    return k, v, tl.dot(q, tl.trans(k)) * (LOG2_E * HEAD**-0.5) + padding[None, :]


@triton.jit
def _mix(
    out, top, total, q, qkv, start, tokens,
    DIM: tl.constexpr, HEAD: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    _, v, scores = _keys(q, qkv, start, tokens, DIM, HEAD, ROWS)
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights, fade = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
    out = tl.dot(weights.to(v.dtype), v, out * fade[:, None])
    return out, new_top, total * fade + tl.sum(weights, 1)


@triton.jit(do_not_specialize=["tokens", "queries"])
def attention_forward(
    qkv, outs, log_totals, tokens, queries,
    DIM: tl.constexpr, HEAD: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """One program for each tile of queries of each (image, head)."""
    tiles = tl.cdiv(queries, TILE)
    pair, first = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles * TILE
    image, head = pair // (DIM // HEAD), pair % (DIM // HEAD)
    qkv += image * tokens * 3 * DIM + head * HEAD
    q = _load(qkv, first, queries, 3 * DIM, TILE, HEAD)
    out = tl.zeros(q.shape, tl.float32)
    top, total = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    tiled = _in_tiles(tokens, TILE)
    for start in range(0, tiled, TILE):
        out, top, total = _mix(out, top, total, q, qkv, start, tokens, DIM, HEAD, TILE)
    if tiled < tokens:
        out, top, total = _mix(out, top, total, q, qkv, tiled, tokens, DIM, HEAD, TAIL)
    outs += image * queries * DIM + head * HEAD
    _store(outs, out * (1 / total)[:, None], first, queries, DIM, HEAD)
    row = first + tl.arange(0, TILE)
    tl.store(log_totals + pair * queries + row, top + tl.log2(total), row < queries)


@triton.jit
def _add_d_q(
    d_q, q, d_out, log_total, delta, qkv, start, tokens,
    DIM: tl.constexpr, HEAD: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    k, v, scores = _keys(q, qkv, start, tokens, DIM, HEAD, ROWS)
    d_scores = tl.exp2(scores - log_total[:, None]) * (tl.dot(d_out, tl.trans(v)) - delta[:, None])
    return tl.dot(d_scores.to(k.dtype), k, d_q)


@triton.jit
def _query_gradients(
    qkv, outs, d_outs, log_totals, deltas, d_qkv, first, tokens, queries,
    DIM: tl.constexpr, HEAD: tl.constexpr, TILE: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    row = first + tl.arange(0, ROWS)
    q = _load(qkv, first, queries, 3 * DIM, ROWS, HEAD)
    d_out = _load(d_outs, first, queries, DIM, ROWS, HEAD)
    out = _load(outs, first, queries, DIM, ROWS, HEAD)
    log_total = tl.load(log_totals + row, row < queries, 0.0)
    delta = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), 1)
    tl.store(deltas + row, delta, row < queries)
    d_q = tl.zeros(q.shape, tl.float32)
    tiled = _in_tiles(tokens, TILE)
    for start in range(0, tiled, TILE):
        d_q = _add_d_q(d_q, q, d_out, log_total, delta, qkv, start, tokens, DIM, HEAD, TILE)
    if tiled < tokens:
        d_q = _add_d_q(d_q, q, d_out, log_total, delta, qkv, tiled, tokens, DIM, HEAD, TAIL)
    d_q *= HEAD**-0.5
    _store(d_qkv, d_q, first, queries, 3 * DIM, HEAD)
    return tl.sum(d_q, 0, keep_dims=True)


@triton.jit
def _add_d_kv(
    d_k, d_v, k, v, qkv, d_outs, log_totals, deltas, start, queries,
    DIM: tl.constexpr, HEAD: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    row = start + tl.arange(0, ROWS)
    q = _load(qkv, start, queries, 3 * DIM, ROWS, HEAD)
    d_out = _load(d_outs, start, queries, DIM, ROWS, HEAD)
    log_total = tl.load(log_totals + row, row < queries, 0.0)[None, :]
    delta = tl.load(deltas + row, row < queries, 0.0)[None, :]
    weights = tl.exp2(tl.dot(k, tl.trans(q)) * (LOG2_E * HEAD**-0.5) - log_total)  # (keys, queries)
    d_scores = weights * (tl.dot(v, tl.trans(d_out)) - delta)
    return tl.dot(d_scores.to(q.dtype), q, d_k), tl.dot(weights.to(q.dtype), d_out, d_v)


@triton.jit
def _key_gradients(
    qkv, d_outs, log_totals, deltas, d_qkv, first, tokens, queries,
    DIM: tl.constexpr, HEAD: tl.constexpr, TILE: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    k = _load(qkv + DIM, first, tokens, 3 * DIM, ROWS, HEAD)
    v = _load(qkv + 2 * DIM, first, tokens, 3 * DIM, ROWS, HEAD)
    d_k, d_v = tl.zeros(k.shape, tl.float32), tl.zeros(v.shape, tl.float32)
    tiled = _in_tiles(queries, TILE)
    for start in range(0, tiled, TILE):
        d_k, d_v = _add_d_kv(
            d_k, d_v, k, v, qkv, d_outs, log_totals, deltas, start, queries, DIM, HEAD, TILE
        )
    if tiled < queries:
        d_k, d_v = _add_d_kv(
            d_k, d_v, k, v, qkv, d_outs, log_totals, deltas, tiled, queries, DIM, HEAD, TAIL
        )
    _store(d_qkv + DIM, d_k * HEAD**-0.5, first, tokens, 3 * DIM, HEAD)
    _store(d_qkv + 2 * DIM, d_v, first, tokens, 3 * DIM, HEAD)
    is_key = first + tl.arange(0, ROWS)[:, None] < tokens
    return tl.sum(tl.where(is_key, d_v, 0.0), 0, keep_dims=True)


@triton.jit(do_not_specialize=["tokens", "queries"])
def attention_backward(
    qkv, outs, d_outs, log_totals, deltas, d_qkv, parts, tokens, queries,
    DIM: tl.constexpr, HEAD: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """One program for each (image, head): a pass over its queries, then one over its keys."""
    pair = tl.program_id(0).to(tl.int64)
    image, head = pair // (DIM // HEAD), pair % (DIM // HEAD)
    packed, mixed = image * tokens * 3 * DIM + head * HEAD, image * queries * DIM + head * HEAD
    qkv, d_qkv, outs, d_outs = qkv + packed, d_qkv + packed, outs + mixed, d_outs + mixed
    log_totals, deltas = log_totals + pair * queries, deltas + pair * queries
    zero = tl.zeros(_rows(0, 1, 0, 1, HEAD)[0].shape, tl.float32)

    d_q_bias, tiled = zero, _in_tiles(queries, TILE)
    for first in range(0, tiled, TILE):
        d_q_bias += _query_gradients(
            qkv, outs, d_outs, log_totals, deltas, d_qkv, first, tokens, queries,
            DIM, HEAD, TILE, TILE,
        )  # fmt: skip
    if tiled < queries:
        d_q_bias += _query_gradients(
            qkv, outs, d_outs, log_totals, deltas, d_qkv, tiled, tokens, queries,
            DIM, HEAD, TILE, TAIL,
        )  # fmt: skip
    tl.debug_barrier()  # the second pass reads the first one's deltas

    d_v_bias, tiled = zero, _in_tiles(tokens, TILE)
    for first in range(0, tiled, TILE):
        d_v_bias += _key_gradients(
            qkv, d_outs, log_totals, deltas, d_qkv, first, tokens, queries, DIM, HEAD, TILE, TILE
        )
    if tiled < tokens:
        d_v_bias += _key_gradients(
            qkv, d_outs, log_totals, deltas, d_qkv, tiled, tokens, queries, DIM, HEAD, TILE, TAIL
        )

    parts += image * 3 * DIM + head * HEAD
    _store(parts, d_q_bias, 0, 1, 0, HEAD)
    _store(parts + DIM, zero, 0, 1, 0, HEAD)  # softmax cancels the keys' bias
    _store(parts + 2 * DIM, d_v_bias, 0, 1, 0, HEAD)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, heads: int, queries: int
    ) -> Tensor:
        batch, tokens, dim = x.shape
        x = x.contiguous()
        qkv, out = F.linear(x, weight, bias), x.new_empty(batch, queries, dim)
        log_totals = x.new_empty(batch, heads, queries, dtype=torch.float32)
        attention_forward[(batch * heads * triton.cdiv(queries, FORWARD["TILE"]),)](
            qkv, out, log_totals, tokens, queries, dim, dim // heads, **FORWARD
        )
        ctx.save_for_backward(x, weight, qkv, out, log_totals)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, qkv, out, log_totals = ctx.saved_tensors
        (batch, tokens, dim), (_, heads, queries) = x.shape, log_totals.shape
        d_qkv, deltas = torch.empty_like(qkv), torch.empty_like(log_totals)
        if queries < tokens:
            d_qkv[:, queries:, :dim].zero_()
        parts = log_totals.new_empty(batch, 3 * dim)
        attention_backward[(batch * heads,)](
            qkv, out, d_out.contiguous(), log_totals, deltas, d_qkv, parts, tokens, queries,
            dim, dim // heads, **BACKWARD,
        )  # fmt: skip
        d_weight = d_qkv.flatten(0, 1).T @ x.flatten(0, 1)
        return d_qkv @ weight, d_weight, sum_columns(parts, x.dtype), None, None


def attend(
    x: Tensor, weight: Tensor, bias: Tensor, heads: int, queries: int, drop_mask: Tensor | None
) -> Tensor:
    if drop_mask is not None or x.shape[2] // heads > LARGEST_HEAD:
        return plain.attend(x, weight, bias, heads, queries, drop_mask)
    return Attention.apply(x, weight, bias, heads, queries)
