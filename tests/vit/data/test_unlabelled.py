import gzip
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vit.data import load
from vit.errors import InputError


def check(source, sizes, own_test=False):
    """Images of the source's own test split carry the mark 9."""
    data = load(str(source), labelled=False)
    assert data.classes == ()
    assert data.labels.tolist() == [0] * sum(sizes)
    assert (len(data.train), len(data.val), len(data.test)) == sizes
    assert not own_test or set(data.images[data.test, 0, 0, 0]) == {9}
    assert not any("class" in note or "label" in note for note in data.notes)
    return data


@pytest.fixture
def fill(save):
    def write(folders, mark=0, count=5):
        return [save(f"{name}/{n}.png", mark) for name in folders.split() for n in range(count)]

    return write


@pytest.mark.parametrize(
    "folders",
    [
        ". cat dog dog/more",
        "car bus train test_tube",
        "day/cat day/dog night/cat night/dog",
        "test/a test/b test/c test/d",
    ],
)
def test_every_image_in_a_folder_counts(root, fill, folders):
    fill(folders)
    check(root, (12, 4, 4))


def test_a_flat_folder(root, fill):
    fill(".", count=10)
    check(root, (6, 2, 2))
    assert len(load(str(root), labelled=False, limit=1).train) == 1
    with pytest.raises(InputError, match="no class folders"):  # the cache keeps the two apart
        load(str(root))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Train/cat Train/dog", "TEST"),
        ("train train/more", "test/bird"),
        ("zip/seg_train/a zip/seg_train/b", "zip/seg_test"),
        ("cat dog", "test"),
    ],
)
def test_split_folders(root, fill, train, test):
    fill(train)
    fill(test, mark=9)
    check(root, (8, 2, 5), own_test=True)


def test_images_beside_the_splits_are_left_out(root, fill):
    fill("train val test masks")
    assert "masks/0.png" in check(root, (5, 5, 5)).notes[0]


def test_a_table_counts_only_for_its_splits(root, fill):
    files = fill("train", count=10) + fill("test", mark=9)
    (root / "labels.csv").write_text("file,label\ntrain/0.png,cat\ntrain/1.png,Cat")
    check(root, (8, 2, 5), own_test=True)
    rows = [f"{file},{'val' if n < 3 else file.parent.name}" for n, file in enumerate(files)]
    (root / "labels.csv").write_text("\n".join(["file,split", *rows]))
    check(root, (7, 3, 5), own_test=True)


@pytest.mark.parametrize("columns", [{}, {"label": [-1] * 10}, {"a": [0.5] * 10, "b": [1] * 10}])
def test_parquet(root, fill, columns):
    for split, mark in (("train", 0), ("test", 9)):
        images = [file.read_bytes() for file in fill("files", mark, count=10)]
        (root / "data").mkdir(exist_ok=True)
        pq.write_table(pa.table({"image": images} | columns), root / f"data/{split}.parquet")
    check(root / "data", (8, 2, 10), own_test=True)


def test_arrays(root, pixels):
    train, test = (np.stack([pixels(mark, (8, 8)) for _ in range(10)]) for mark in (0, 9))
    np.savez(root / "lone.npz", train)
    assert np.array_equal(check(root / "lone.npz", (6, 2, 2)).images[..., 0], train)
    np.savez(root / "keras.npz", x_train=train, y_train=np.ones((10, 3)), x_test=test)
    check(root / "keras.npz", (8, 2, 10), own_test=True)
    for split, images in (("train", train), ("t10k", test)):
        content = struct.pack(">4I", 0x803, *images.shape) + images.tobytes()
        (root / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
    check(root, (8, 2, 10), own_test=True)


def test_a_named_set():
    check("lines", (2_700, 300, 1_000))


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        ("", {}, "no images"),
        ("a b", {}, "too few distinct images"),
        ("val test", {}, "no images to train on"),
        ("train train_clean test", {}, "several folders for one split"),
        ("a b c", {"limit": 0}, "--limit is 0"),
    ],
)
def test_refusals_do_not_speak_of_classes(root, fill, folders, options, message):
    fill(folders, count=1)
    with pytest.raises(InputError, match=message) as refusal:
        load(str(root), labelled=False, **options)
    assert "class" not in str(refusal.value).replace(str(root), "")
