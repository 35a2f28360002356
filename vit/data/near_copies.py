"""Finds images that were re-saved, shifted, re-exposed or shot a moment apart.

Two images are linked if they are far closer to each other than to their other neighbours. A fixed
distance would chain look-alikes into one giant group, and still miss copies.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from vit.data.dataset import Indices
from vit.data.decode import Pixels, as_image

SIDE = 16
LENGTH = (
    1024  # of a thumbnail as a vector. Products of such whole numbers are exact on any machine.
)
NEIGHBOUR, CLOSE = 30, 0.6  # a link is shorter than this share of the way to that neighbour
NEAREST_NEIGHBOUR = 12  # that a small set takes instead
FAR_NEIGHBOUR, VERY_CLOSE = 300, 0.25  # likewise, for a burst that holds the nearer neighbour too
EXACT_UP_TO, LEAF, TREES = 4_096, 1_024, 4
TIGHTENING = (0.8, 0.64, 0.5, 0.4, 0.3, 0.2, 0.1, 0)


def thumbnail(pixels: Pixels) -> np.ndarray:
    """int16 (SIDE * SIDE,), grey, and the same at any brightness and contrast."""
    small = as_image(pixels).convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    values = np.asarray(small, np.float64).ravel()
    values -= values.mean()
    return np.rint(values * (LENGTH / max(float(np.linalg.norm(values)), 1e-3))).astype(np.int16)


def near_copy_groups(thumbnails: np.ndarray) -> Indices:
    """A group's number for each. One that grows too large keeps only its closest links."""
    count, largest = len(thumbnails), largest_group(len(thumbnails))
    pairs, looseness = _links(thumbnails)
    for limit in TIGHTENING:
        groups = connected(count, pairs)
        is_too_large = (np.bincount(groups) > largest)[groups[pairs[0]]]
        if not is_too_large.any():
            return groups
        kept = ~is_too_large | (looseness < limit)
        pairs, looseness = pairs[:, kept], looseness[kept]
    return connected(count, pairs)


def largest_group(images: int) -> int:
    return min(max(images // 10, 12), 500)


def connected(count: int, pairs: np.ndarray) -> Indices:
    """Each node's component. `pairs` is (2, links)."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _links(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (2, links), and each one's length as a share of the most that it may have."""
    reach = np.full(len(thumbnails), np.inf, np.float32)  # squared, as all distances here
    pairs, lengths = [np.empty((2, 0), np.int64)], [np.empty(0, np.float32)]
    for rows in _leaves(thumbnails):
        distances = _distances(thumbnails[rows].astype(np.float32))
        # Another leaf may hold nearer neighbours, so a reach only ever shrinks.
        reach[rows] = own = np.minimum(reach[rows], _reach(distances))
        first, second = np.nonzero(distances < own[:, None])
        first, second = first[first < second], second[first < second]
        pairs.append(np.stack([rows[first], rows[second]]))
        lengths.append(distances[first, second])
    linked, length = np.concatenate(pairs, axis=1), np.concatenate(lengths)
    most = reach[linked].min(0)
    close = length < most
    return linked[:, close], np.sqrt(length[close] / most[close])


def _distances(vectors: np.ndarray) -> np.ndarray:
    squares, distances = np.square(vectors).sum(1), -2 * vectors @ vectors.T
    distances += squares
    distances += squares[:, None]
    return distances


def _reach(distances: np.ndarray) -> np.ndarray:
    """How long each image's links may be."""
    count = len(distances)
    near = min(NEIGHBOUR, max(count // 16, NEAREST_NEIGHBOUR), count // 4)
    far = min(FAR_NEIGHBOUR, count // 5)
    ordered = np.sort(distances, axis=1)
    return np.maximum(CLOSE**2 * ordered[:, near], VERY_CLOSE**2 * ordered[:, far])


def _leaves(thumbnails: np.ndarray) -> Iterator[Indices]:
    """Sets of rows, small enough to compare in full, that mostly keep neighbours together."""
    rows = np.flatnonzero(thumbnails.any(1))  # a blank image resembles nothing
    if len(rows) <= EXACT_UP_TO:
        yield from [rows] if len(rows) else []
        return
    random = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every NumPy
    unsplit = [rows] * TREES
    while unsplit:
        if len(rows := unsplit.pop()) <= LEAF:
            yield rows
            continue
        one, other = thumbnails[rows[random.randint(len(rows), size=2)]].astype(np.int32)
        along = np.einsum("ij,j->i", thumbnails[rows], one - other)
        unsplit += np.array_split(rows[np.argsort(along, kind="stable")], 2)
