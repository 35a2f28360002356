import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.data import load
from vit.data.source import Split
from vit.data.splits import held_out_sizes, sample
from vit.errors import InputError


@pytest.fixture
def make(root):
    """Saves a set with the given number of images in each class."""

    def write(*counts, copies=1, **arrays):
        images = np.random.default_rng(0).integers(256, size=(sum(counts), 8, 8), dtype=np.uint8)
        labels = np.repeat(range(len(counts)), counts)
        arrays = {name: array(images, labels) for name, array in arrays.items()}
        x, y = images.repeat(copies, 0), labels.repeat(copies)
        np.savez(root / "set.npz", x_train=x, y_train=y, **arrays)
        return str(root / "set.npz")

    return write


def contents(data, split):
    return {image.tobytes() for image in data.images[split]}


@pytest.mark.parametrize(
    ("available", "test", "val"),
    [(100, 20, 20), (2_000, 400, 300), (10_000, 2_000, 1_000), (600_000, 10_000, 5_000)],
)
def test_sizes_of_the_splits(available, test, val):
    assert held_out_sizes(available) == {Split.TEST: test, Split.VAL: val}


def test_splits_are_stratified(make):
    data = load(make(80, 20))
    counts = [
        np.bincount(data.labels[split]).tolist() for split in (data.train, data.val, data.test)
    ]
    assert counts == [[48, 12], [16, 4], [16, 4]]


def test_a_class_too_small_to_split_is_trained_on(make):
    data = load(make(20, 20, 1))
    assert 2 in data.labels[data.train]
    assert "test split has no image of these classes: 2" in data.notes[-1]


def test_duplicates_never_straddle_a_cut(make):
    data = load(make(20, 20, copies=3))
    assert sum(len(contents(data, split)) for split in (data.train, data.val, data.test)) == 40
    assert "copies of another image: 80" in data.notes[0]


def test_duplicates_across_the_users_splits_are_counted(make):
    data = load(make(20, 20, x_test=lambda x, y: x[::2], y_test=lambda x, y: y[::2]))
    assert "own test images, 20 have a copy" in data.notes[1]
    assert not contents(data, data.val) & contents(data, data.test)


def test_limit_thins_training_and_validation_but_not_test(make):
    path = make(9_000, 2_990, 10)
    whole, few = load(path), load(path, limit=100)
    assert np.bincount(few.labels[few.train]).tolist() == [74, 25, 1]
    assert (len(few.val), len(few.images)) == (1_000, 100 + 1_000 + 2_400)
    assert contents(few, few.train) < contents(whole, whole.train)
    assert contents(few, few.val) < contents(whole, whole.val)
    assert contents(few, few.test) == contents(whole, whole.test)
    assert few.fingerprint != whole.fingerprint == load(path, limit=10**6).fingerprint


def test_mean_and_std_are_of_the_training_images(root, class_folders):
    class_folders()
    data = load(str(root), limit=4)
    pixels = data.images[data.train] / 255
    assert data.mean == pytest.approx(pixels.mean((0, 1, 2)))
    assert data.std == pytest.approx(pixels.std((0, 1, 2)))


def test_splits_follow_content_not_names_or_size(root, class_folders):
    files = class_folders(count=10)
    before = load(str(root))
    assert np.array_equal(load(str(root), image_size=16).test, before.test)
    for number, file in enumerate(files):
        file.rename(file.with_name(f"renamed{99 - number}.png"))
    after = load(str(root.rename(root.with_name("moved"))))
    assert after.fingerprint == before.fingerprint
    assert contents(after, after.test) == contents(before, before.test)


def test_the_cache_is_reused_until_a_file_changes(root, class_folders, save, cache):
    file = class_folders()[0]
    first = load(str(root))
    [stored] = cache.rglob("images.npy")
    written = stored.stat().st_mtime_ns
    assert load(str(root)).images.base.filename == stored
    assert stored.stat().st_mtime_ns == written

    old = file.stat()
    save("cat/0.png", mark=7)
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert load(str(root)).images[0, 0, 0, 0] == 7
    assert first.images[0, 0, 0, 0] == 0  # a running search keeps its images
    assert len(list(cache.rglob("images.npy"))) == 1


def test_images_file_holds_exactly_the_images(make, monkeypatch):
    path = make(3_000, 3_000)
    for data in (load(path), load(path, limit=4_000)):
        assert np.array_equal(np.load(data.images_file, mmap_mode="r"), data.images)
    copied = load(path, limit=10)
    assert copied.images_file is None

    monkeypatch.setattr("vit.data.loading.MAX_COPIED_BYTES", 1_000)
    mapped = load(path, limit=10)
    assert (mapped.images_file, mapped.fingerprint) == (data.images_file, copied.fingerprint)


def test_a_damaged_cache_is_rebuilt(make, cache):
    path = make(5, 5)
    expected = load(path).images.copy()
    os.truncate(next(cache.rglob("images.npy")), 200)
    assert np.array_equal(load(path).images, expected)


def test_an_unwritable_cache(make, cache):
    cache.parent.write_text("a file")
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        load(make(5, 5))


def test_bad_arguments(root, make):
    path = make(5, 5)
    for source, options, message in [
        ("cifar-10", {}, "Did you mean cifar10"),
        ("", {}, "neither an existing path"),
        (shutil.make_archive(root, "zip", root), {}, "unpack"),
        (path, {"limit": 1}, "--limit is 1"),
        (path, {"image_size": 0}, "--image-size is 0"),
    ]:
        with pytest.raises(InputError, match=message):
            load(source, **options)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=400), st.integers(1, 400))
def test_a_sample_holds_each_class_in_proportion(labels, size):
    labels = np.array(labels)
    rows = sample(np.arange(len(labels)), labels, size, "proportional")
    assert len(set(rows)) == min(size, len(labels))
    expected = np.bincount(labels) * len(rows) / len(labels)
    assert (abs(np.bincount(labels[rows], minlength=len(expected)) - expected) < 1).all()


def test_limit_keeps_a_long_tails_shares_in_validation(make):
    path = make(20_000, *[10] * 600)
    whole, few = load(path), load(path, limit=700)
    shares = [np.mean(data.labels[data.val] == 0) for data in (whole, few)]
    assert shares[1] == pytest.approx(shares[0], abs=0.001)
