"""The sizes of a model's layers, from which it is built and its cost is counted. No torch."""

from dataclasses import dataclass
from typing import NamedTuple

from vit.params import Params
from vit.shapes import Head, Shape


class LinearSize(NamedTuple):
    inputs: int
    outputs: int

    @property
    def weights(self) -> int:
        return (self.inputs + 1) * self.outputs

    @property
    def flops(self) -> int:
        """For one token, with two for each multiply-add."""
        return 2 * self.inputs * self.outputs


@dataclass(frozen=True, kw_only=True)
class Layout:
    grid: tuple[int, int]  # rows and columns of patches
    embed: LinearSize
    position_vectors: int  # that are learned
    class_vectors: int  # the class token and its own position, as in timm; 0 without one
    mask_vectors: int
    qkv: LinearSize  # this and the next three are in each block
    proj: LinearSize
    up: LinearSize
    down: LinearSize
    head: LinearSize

    @classmethod
    def of(cls, params: Params, shape: Shape, head: Head) -> "Layout":
        (rows, columns), dim = params.grid(shape), params.dim
        positions = {"learned": rows * columns, "row_col": rows + columns}
        has_class_token = params.pool != "mean" and not head.dense
        features = 2 * dim if has_class_token and params.pool == "both" else dim
        return cls(
            grid=(rows, columns),
            embed=LinearSize(params.window**2 * shape[2], dim),
            position_vectors=positions.get(params.positions, 0),
            class_vectors=1 + (params.positions == "learned") if has_class_token else 0,
            mask_vectors=int(params.drop_type == "mask"),
            qkv=LinearSize(dim, 3 * dim),
            proj=LinearSize(dim, dim),
            up=LinearSize(dim, params.mlp_ratio * dim),
            down=LinearSize(params.mlp_ratio * dim, dim),
            head=LinearSize(features, head.outputs * (params.patch_size**2 if head.dense else 1)),
        )

    @property
    def patches(self) -> int:
        return self.grid[0] * self.grid[1]
