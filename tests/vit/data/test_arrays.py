import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from vit.data import load
from vit.errors import InputError

LABELS = np.arange(10) % 2
CLASSES = ("0", "1")


@pytest.fixture
def stack(pixels):
    return lambda shape=(8, 12, 3): np.stack([pixels(label, shape) for label in LABELS])


@pytest.fixture
def npz(root):
    def write(**arrays):
        np.savez(root / "pets.npz", **arrays)
        return str(root / "pets.npz")

    return write


def idx(array):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        + array.astype("u1").tobytes()
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
    ],
)
def test_layouts_and_ranges_give_the_same_pixels(npz, stack, convert):
    images = stack()
    assert np.array_equal(load(npz(x=convert(images), y=LABELS)).images, images)


def test_keras(npz, stack, check):
    data = load(npz(x_train=stack((8, 8)), y_train=LABELS, x_test=stack((8, 8)), y_test=LABELS))
    check(data, CLASSES, sizes=(8, 2, 10))
    assert data.shape == (8, 8, 1)


def test_medmnist(npz, stack, check):
    arrays = {f"{split}_images": stack() for split in ("train", "val", "test")}
    arrays |= {f"{split}_labels": LABELS[:, None] for split in ("train", "val", "test")}
    check(load(npz(**arrays)), CLASSES, sizes=(10, 10, 10))


@pytest.mark.parametrize("labels", [np.eye(2)[LABELS], LABELS.astype(str), LABELS.astype("S")])
def test_labels(npz, stack, check, labels):
    check(load(npz(images=stack(), labels=labels)), CLASSES)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((10, 4, 8, 4)), LABELS, "first or last"),
        (np.zeros((10, 784)), LABELS, "not a stack of images"),
        (np.zeros((10, 1024, 3)), LABELS, "not a stack of images"),
        (np.zeros((10, 8, 8, 8)), LABELS, "not a stack of images"),
        (np.zeros((8, 8, 10)), LABELS, "first axis"),
        (np.zeros((10, 8, 8)), np.full((10, 3), 2), "one label each"),
        (np.full((10, 8, 8), -0.5), LABELS, "without normalising"),
        (np.full((10, 8, 8), 2.5), LABELS, "without normalising"),
        (np.full((10, 8, 8), np.nan), LABELS, "nan"),
        (np.zeros((10, 8, 8)), LABELS.astype(object), "not of objects"),
    ],
)
def test_faulty_arrays(npz, images, labels, message):
    with pytest.raises(InputError, match=message):
        load(npz(x=images, y=labels))


def test_unknown_names_are_listed(npz, stack):
    with pytest.raises(InputError, match="first, second"):
        load(npz(first=stack(), second=LABELS))


def test_arrays_that_are_not_needed_are_not_read(npz, stack):
    path = npz(x=stack(), y=LABELS, file_names=LABELS.astype(object))
    assert "file_names" in load(path).notes[0]
    assert len(load(npz(x=stack(), y=LABELS.astype(object)), labelled=False).images) == 10


@pytest.mark.parametrize("form", ["npz", "idx"])
def test_arrays_need_not_fit_in_memory(root, cache, form):
    images = np.arange(1_000).astype(np.uint8)[:, None, None] + np.zeros((112, 112), np.uint8)
    if form == "npz":
        np.savez_compressed(root / "set.npz", x=images.astype(np.float32))
    else:
        (root / "images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
    load(str(root), labelled=False, image_size=8)  # so that imports are not counted
    tracemalloc.start()
    data = load(str(root), labelled=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 2
    assert np.array_equal(data.images[..., 0], images)
    assert all(path.is_dir() for path in cache.iterdir())  # no unpacked copy is left


def test_idx_files_packed_or_not(root, stack, check):
    for split in ("train", "t10k"):
        (root / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(stack((8, 8)))))
        (root / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS)))
        (root / f"{split}-labels-idx1-ubyte").write_bytes(idx(LABELS))
    check(load(str(root)), CLASSES, sizes=(8, 2, 10))

    (root / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS)[:-1])
    with pytest.raises(InputError, match="t10k-labels-idx1-ubyte is cut short"):
        load(str(root))
