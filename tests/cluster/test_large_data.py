"""A data set that is too large for Ray's object store reaches workers as a mapped file."""

import math
import time
from contextlib import suppress

import numpy as np
import psutil

from tests.pipeline.harness import Workshop, descendants, output_of

SIDE, STORE_BYTES = 128, 80 << 20


def large_set(shop, size):
    """Writes `size` bytes of images, and a space for them. Returns the flags that name them."""
    count = math.ceil(size / SIDE**2 / 3)
    images = np.random.default_rng(0).integers(256, size=(count, SIDE, SIDE, 3), dtype=np.uint8)
    np.savez(shop.path / "large.npz", images=images, labels=np.arange(count) % 2)
    (shop.path / "space.yaml").write_text("dim: 16\ndepth: 1\npatch_size: 32\naugment: none\n")
    return ["--data", "large.npz", "--image-size", SIDE]


def test_a_private_ray_maps_what_would_take_over_a_quarter_of_its_store(tmp_path):
    small_store = {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(STORE_BYTES)}
    shop, mapped = Workshop(tmp_path, environment=small_store), set()
    process = shop.start(*large_set(shop, 0.3 * STORE_BYTES), "--epochs", 2, "--final-epochs", 0)
    while process.poll() is None and not mapped:
        time.sleep(0.1)
        for each in descendants(process):
            with suppress(psutil.Error):
                if "ray::" in str(each.cmdline()):
                    mapped |= {m.path for m in each.memory_maps() if m.path.endswith("images.npy")}
    output_of(process)
    assert mapped
    assert [trial.outcome for trial in shop.trials()] == ["completed"]
