"""What tells the model where each patch was."""

import torch
from torch import Tensor, nn

AMPLITUDE = 0.5  # comparable to an embedded patch, so that positions count from the first step


def sincos_table(grid: tuple[int, int], dim: int) -> Tensor:
    """(patches, dim): half of the features encode the row, and half the column."""
    frequencies = 100.0 ** -(torch.arange(dim // 4) / (dim // 4))  # grids are short: base 100
    coordinates = torch.cartesian_prod(torch.arange(grid[0]), torch.arange(grid[1]))  # (patches, 2)
    angles = coordinates[:, :, None] * frequencies
    return AMPLITUDE * torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(1)


class Positions(nn.Module):
    """Adds a position to each token of (B, patches, dim)."""

    def __init__(self, kind: str, grid: tuple[int, int], dim: int) -> None:
        super().__init__()
        self.kind = kind
        table = sincos_table(grid, dim)
        if kind == "learned":
            self.table = nn.Parameter(table)
        elif kind == "sincos":
            self.register_buffer("table", table, persistent=False)
        elif kind == "row_col":
            cells, of_row = table.view(*grid, dim), torch.arange(dim) < dim // 2
            self.rows = nn.Parameter(cells[:, 0] * of_row)
            self.columns = nn.Parameter(cells[0] * ~of_row)

    def forward(self, tokens: Tensor) -> Tensor:
        if self.kind == "none":
            return tokens
        if self.kind == "row_col":
            return tokens + (self.rows[:, None] + self.columns).flatten(0, 1)
        return tokens + self.table.to(tokens.dtype)
