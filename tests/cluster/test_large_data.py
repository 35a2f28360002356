"""Images that reach Ray's workers as a mapped file."""

import math
import shutil
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from pipeline.executor.images import file_to_map
from tests.pipeline.harness import Workshop, descendants, output_of, wait_for
from vit.data import load

SIDE, STORE_BYTES = 128, 80 << 20


def large_set(shop, size):
    """Writes `size` bytes of images, and a space for them. Returns the flags that name them."""
    count = math.ceil(size / SIDE**2 / 3)
    images = np.random.default_rng(0).integers(256, size=(count, SIDE, SIDE, 3), dtype=np.uint8)
    np.savez(shop.path / "large.npz", images=images, labels=np.arange(count) % 2)
    (shop.path / "space.yaml").write_text("dim: 16\ndepth: 1\npatch_size: 32\naugment: none\n")
    return ["--data", "large.npz", "--image-size", SIDE]


def test_a_private_ray_maps_the_images_even_once_the_cache_is_gone(tmp_path):
    cache = tmp_path / "cache"
    shop, mapped = Workshop(tmp_path, environment={"XDG_CACHE_HOME": str(cache)}), set()
    process = shop.start(*large_set(shop, 10 << 20), "--epochs", 2, "--final-epochs", 4)
    wait_for(shop.trials)
    shutil.rmtree(cache)
    while process.poll() is None and not mapped:
        time.sleep(0.1)
        for each in descendants(process):
            with suppress(psutil.Error):
                if "ray::" in str(each.cmdline()):
                    mapped |= {m.path for m in each.memory_maps() if "images.npy" in m.path}
    output_of(process)
    assert mapped
    assert [trial.outcome for trial in shop.trials()] == ["completed", "completed"]


@pytest.mark.parametrize(("share", "is_mapped"), [(0.7, False), (0.9, True)])
def test_a_cluster_maps_only_what_would_fill_its_store(tmp_path, share, is_mapped):
    large_set(Workshop(tmp_path), 1 << 20)
    data = load(tmp_path / "large.npz", image_size=SIDE)
    with file_to_map(data, data.images.nbytes / share, is_private=False) as file:
        assert file == (data.images_file if is_mapped else None)
