"""What the model sees: images under their patch grid, dropped patches, and learned positions."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vit.data.decode import as_image
from vit.params import Params
from vit.shapes import Shape
from vit.tensor_files import read_arrays_if_whole

LONGEST_SIDE = 256  # pixels: a page shows no more
MOST_TILES = 8  # along each side of the position mosaic
HEAT = np.array([(37, 99, 201), (247, 247, 247), (200, 70, 10)])  # at -1, 0 and 1


@dataclass(frozen=True)
class Grid:
    """SVG paths over an image, in units of a patch."""

    rows: int
    columns: int
    dropped: str = ""

    @property
    def lines(self) -> str:
        across = (f"M0 {row}h{self.columns}" for row in range(1, self.rows))
        return "".join(
            [*across, *(f"M{column} 0v{self.rows}" for column in range(1, self.columns))]
        )


def png(pixels: np.ndarray) -> str:
    """uint8 (H, W, C) as a data URI."""
    image = as_image(pixels)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.save(buffer := io.BytesIO(), "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def mean_colour(images: np.ndarray) -> str:
    return "#" + np.broadcast_to(images.mean((0, 1, 2)), 3).astype(np.uint8).tobytes().hex()


def dropped_grid(params: Params, shape: Shape, seed: int) -> Grid:
    """A typical draw of `vit.token_drop.choose_tokens`, which needs torch."""
    (rows, columns), rng = params.grid(shape), np.random.default_rng(seed)
    cells = rng.permutation(np.indices((rows, columns)).reshape(2, -1).T)
    if params.drop_pattern == "block":
        cells = cells[np.square(cells - cells[0]).sum(1).argsort(kind="stable")]
    chosen = cells[: max(round(params.expected_drops(len(cells))), 1)]
    return Grid(rows, columns, "".join(f"M{column} {row}h1v1h-1z" for row, column in chosen))


def position_similarity(model: Path, grid: tuple[int, int]) -> list[list[str]]:
    """For patches across the grid, a picture of how alike every other's position embedding is."""
    learned = read_arrays_if_whole(model, "positions.")
    if not learned:
        return []
    table = learned.get("positions.table")
    if table is None:
        table = learned["positions.rows"][:, None] + learned["positions.columns"]
    table = table.reshape(*grid, -1)
    table = table - table.mean((0, 1))  # what all positions share would drown their differences
    table = table / np.linalg.norm(table, axis=2, keepdims=True).clip(1e-12)
    rows, columns = (np.linspace(0, n - 1, min(n, MOST_TILES)).round().astype(int) for n in grid)
    return [[png(_heat(table @ table[row, column])) for column in columns] for row in rows]


def _heat(cosines: np.ndarray) -> np.ndarray:
    channels = [np.interp(cosines, [-1, 0, 1], stops) for stops in HEAT.T]
    return np.stack(channels, axis=2).astype(np.uint8)
