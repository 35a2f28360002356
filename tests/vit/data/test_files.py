import time
from pathlib import Path

import numpy as np
import pytest

from vit.data import UnreadableImage, decode_files, image_files, load, parallel
from vit.errors import InputError


def test_folders_are_walked_and_files_kept_as_given(root, save, monkeypatch):
    for name in ("a/1.PNG", "a/b/no extension", "a/__MACOSX/1.png", "a/.hidden.png"):
        save(name)
    for name in ("a/notes.txt", "a/Thumbs.db", "a/damaged.jpg"):
        (root / name).write_text("?")
    monkeypatch.chdir(root)
    found = image_files([Path("a/notes.txt"), Path("a")])
    assert list(map(str, found)) == ["a/notes.txt", "a/1.PNG", "a/b/no extension", "a/damaged.jpg"]


def test_a_missing_path_or_no_images(root, save):
    (root / "notes.txt").write_text("?")
    with pytest.raises(InputError, match=r"no images in .*pets"):
        image_files([root])
    with pytest.raises(InputError, match=r"Cannot find .*gone\.png"):
        image_files([save("1.png"), root / "gone.png"])


@pytest.mark.parametrize("count", [3, 70])
def test_files_decode_in_order_as_for_training(root, class_folders, count, monkeypatch):
    monkeypatch.setattr(parallel, "WAVE", 1)
    class_folders(count=count)
    (root / "cat/0.png").write_text("?")
    bad, *images = decode_files(image_files([root]), (12, 12, 3))
    assert isinstance(bad, UnreadableImage)
    assert bad.name == str(root / "cat/0.png")
    assert np.array_equal(images, load(str(root), image_size=12, skip_unreadable=True).images)


def test_the_bar_leaves_standard_output_alone(class_folders, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for pixels in decode_files(class_folders(count=1), (8, 8, 3)):
        print(pixels[0, 0, 0])
    out, err = capsys.readouterr()
    assert out == "0\n1\n"
    assert "Reading images" in err


def test_workers_wait_for_a_slow_reader(monkeypatch):
    monkeypatch.setattr(parallel, "WAVE", 1)
    monkeypatch.setattr(parallel, "MAX_WORKERS", 2)
    pictures = iter([b"?"] * 1_000)
    results = parallel.map_pictures(len, pictures, count=1_000, title="")
    next(results)
    time.sleep(0.2)
    assert pictures.__length_hint__() >= 1_000 - 2 * parallel.MAX_CHUNK
    assert sum(results) == 999
