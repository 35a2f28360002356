import itertools

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "vit-search"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "pets").mkdir()
    return tmp_path / "pets"


@pytest.fixture
def pixels():
    """Makes images that all differ, and whose first pixel is `mark`: a label that they carry."""
    seeds = itertools.count()

    def make(mark=0, shape=(8, 8, 3)):
        image = np.random.default_rng(next(seeds)).integers(256, size=shape, dtype=np.uint8)
        image[0, 0] = mark
        return image

    return make


@pytest.fixture
def save(root, pixels):
    def write(name, mark=0, shape=(8, 8, 3)):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels(mark, shape)).save(root / name, "PNG")
        return root / name

    return write


@pytest.fixture
def class_folders(save):
    def write(folder=".", classes=("cat", "dog"), count=5):
        return [
            save(f"{folder}/{name}/{number}.png", mark)
            for mark, name in enumerate(classes)
            for number in range(count)
        ]

    return write


@pytest.fixture
def check():
    """Asserts the classes, that each image still has its own label, and the splits' sizes."""

    def verify(data, classes=("cat", "dog"), sizes=None):
        assert data.classes == classes
        assert data.images[:, 0, 0, 0].tolist() == data.labels.tolist()
        splits = data.train, data.val, data.test
        assert sorted(np.concatenate(splits)) == list(range(len(data.images)))
        assert sizes is None or tuple(map(len, splits)) == sizes

    return verify
