"""Column sums of the partial gradients that other kernels leave, in a repeatable order."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit(do_not_specialize=["rows"])
def sum_columns_kernel(parts, total, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, rows, ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        sums += tl.load(parts + row * columns + column, (row < rows) & (column < columns), 0.0)
    tl.store(total + column, tl.sum(sums, 0), column < columns)


def sum_columns(parts: Tensor, dtype: torch.dtype) -> Tensor:
    """float32 (rows, columns) -> (columns,)"""
    rows, columns = parts.shape
    total = parts.new_empty(columns, dtype=dtype)
    sum_columns_kernel[(triton.cdiv(columns, 16),)](parts, total, rows, columns, 256, 16)
    return total
