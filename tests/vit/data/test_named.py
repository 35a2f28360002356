import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import vit
from vit.data import load
from vit.data.torchvision_export import export
from vit.errors import InputError


@pytest.fixture
def downloads(cache):
    (cache / "downloads").mkdir(parents=True)
    return cache / "downloads"


def write_mnist(folder, pixels):
    folder.mkdir(parents=True)
    for split in ("train", "t10k"):
        images = b"".join(pixels(n % 2, (28, 28)).tobytes() for n in range(10))
        header = struct.pack(">4I", 0x803, 10, 28, 28)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(header + images)
        labels = struct.pack(">2I", 0x801, 10) + bytes([0, 1] * 5)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)


def test_digits():
    data = load("digits")
    assert (data.images.shape, data.images.max()) == ((1797, 8, 8, 1), 255)
    assert (data.classes, data.mirror_safe) == (tuple("0123456789"), False)
    assert data.fingerprint == "ad02e311a16dd7c6"  # searches that resume depend on these splits


def test_lines_run_the_way_their_labels_say():
    data = load("lines")
    assert (len(data.train), len(data.val), len(data.test)) == (2_700, 300, 1_000)
    bright_rows = (data.images.mean((2, 3)) > 128).sum(1)
    bright_columns = (data.images.mean((1, 3)) > 128).sum(1)
    assert data.classes == ("horizontal", "vertical")
    assert np.array_equal(bright_rows, 2 - 2 * data.labels)
    assert np.array_equal(bright_columns, 2 * data.labels)


def test_an_unguarded_script_loads_without_importing_torch(
    root, downloads, pixels, class_folders, check
):
    write_mnist(downloads / "FashionMNIST/raw", pixels)  # with these there, nothing is downloaded
    class_folders(count=70)  # enough to start workers
    script = root.with_name("script.py")
    script.write_text(
        "import sys\nfrom vit.data import load\nprint('started')\n"
        f"load('fashion-mnist'), load({str(root)!r})\nprint('torch' in sys.modules)"
    )
    env = os.environ | {"PYTHONPATH": str(Path(vit.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, script], env=env, text=True)
    assert output.split() == ["started", "False"]
    check(load("fashion-mnist"), ("T-shirt/top", "Trouser"), sizes=(8, 2, 10))


def test_a_failed_download_says_what_to_do(root, monkeypatch):
    (root / "torchvision.py").write_text("raise OSError('no route to host')")
    monkeypatch.setenv("PYTHONPATH", str(root))
    with pytest.raises(InputError, match=r"cifar10: no route to host.*downloads"):
        load("cifar10")


@pytest.mark.parametrize("name", ["mnist", "cifar10", "cifar100", "svhn"])
def test_export_from_torchvisions_files(name, root, downloads, pixels, monkeypatch):
    from torchvision import datasets

    for kind in (datasets.MNIST, datasets.CIFAR10, datasets.SVHN):
        monkeypatch.setattr(kind, "download", lambda self: None)
    for module in (datasets.cifar, datasets.svhn):  # these files are not the published ones
        monkeypatch.setattr(module, "check_integrity", lambda *_: True)

    images, labels = np.stack([pixels(n % 2, (32, 32, 3)) for n in range(10)]), [0, 1] * 5
    if name == "mnist":
        write_mnist(downloads / "MNIST/raw", pixels)
    elif name == "svhn":
        for split in ("train", "test"):
            arrays = {"X": images.transpose(1, 2, 3, 0), "y": np.array([[10], [1]] * 5)}
            scipy.io.savemat(downloads / f"{split}_32x32.mat", arrays)
    else:
        kind = getattr(datasets, name.upper())
        folder = downloads / kind.base_folder
        folder.mkdir()
        batch = {"data": images.transpose(0, 3, 1, 2).reshape(10, -1), "labels": labels}
        for file, _ in kind.train_list + kind.test_list:
            (folder / file).write_bytes(pickle.dumps(batch))
        (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: ["0", "1"]}))

    export(name, downloads, root / "set.npz")
    with np.load(root / "set.npz") as saved:
        assert saved["classes"][:2].tolist() == ["0", "1"]
        assert saved["y_test"].tolist() == saved["x_test"][:, 0, 0, 0].tolist() == labels
        assert name == "mnist" or np.array_equal(saved["x_test"], images)
