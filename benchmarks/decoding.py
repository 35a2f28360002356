"""Our first load of large JPEG files beside torchvision's ImageFolder, with as many workers.

python -m benchmarks.decoding [--images 128] [--runs 3]
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor
from PIL import Image

from benchmarks.reporting import hardware
from vit.data import load
from vit.data.parallel import worker_count

WIDTH, HEIGHT, SIZE = 4000, 3000, 96


def write_photos(folder: Path, count: int) -> None:
    """Smooth colour under fine grain, which compresses about as a camera's pictures do."""
    rng = np.random.default_rng(0)
    grain = rng.integers(24, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    for number in range(count):
        colours = Image.fromarray(rng.integers(232, size=(6, 8, 3), dtype=np.uint8))
        smooth = np.asarray(colours.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(smooth + grain).save(folder / f"{number % 2}/{number}.jpg", quality=88)


def ours(folder: Path) -> np.ndarray:
    """All of a first load: starting workers, decoding, hashing, writing the cache, splitting."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        return load(str(folder), image_size=SIZE).images


def theirs(folder: Path, workers: int) -> np.ndarray:
    import torch
    from torchvision import datasets, transforms

    resize = transforms.Resize((SIZE, SIZE), transforms.InterpolationMode.BICUBIC)
    data = datasets.ImageFolder(folder, transforms.Compose([resize, transforms.PILToTensor()]))
    loader = torch.utils.data.DataLoader(data, batch_size=4, num_workers=workers)
    return torch.cat([images for images, _ in loader]).permute(0, 2, 3, 1).numpy()


def timed(function: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    images = function()
    return time.perf_counter() - start, images


def main() -> None:
    import torchvision  # before the clock starts

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.images < 6 or args.runs < 1:
        parser.error("give at least 6 images and 1 run")
    workers = worker_count(args.images)

    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = Path(scratch), []
        write_photos(folder, args.images)
        megabytes = statistics.mean(file.stat().st_size for file in folder.glob("*/*")) / 1e6
        for _ in range(args.runs):
            our_time, our_images = timed(lambda: ours(folder))
            get_reusable_executor().shutdown()  # every run starts its own workers
            their_time, their_images = timed(lambda: theirs(folder, workers))
            seconds.append((our_time, their_time))

    our_time, their_time = np.median(seconds, axis=0)
    difference = np.abs(our_images.astype(int) - their_images).mean()
    print(f"{hardware()}, {workers} workers, median of {args.runs} runs")
    print(f"{args.images} JPEG files of {WIDTH}x{HEIGHT}, {megabytes:.1f} MB each, to {SIZE} px")
    print(f"vit.data.load: {our_time:.1f} s")
    print(f"ImageFolder of torchvision {torchvision.__version__}: {their_time:.1f} s")
    print(
        f"{their_time / our_time:.1f}x as fast; pixels differ by {difference:.2f} of 255 on average"
    )


if __name__ == "__main__":
    main()
