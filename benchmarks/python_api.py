"""Seconds and peak memory of a search on arrays from Python, and of each use of its result.

python -m benchmarks.python_api --data PATH --time 30s [--space scratch] [--task denoise]

The data is decoded first, and that is not timed. Memory is counted by `benchmarks.meter`,
and includes the arrays. The search keeps a copy of them in vit-search's cache.
"""

import argparse
import tempfile
from contextlib import chdir

import numpy as np

import vit.data
from benchmarks.meter import Meter
from pipeline.search import search

PREDICTED = 300  # images


def main(data: vit.data.Dataset, limit: str, space: str, task: str | None) -> None:
    images, labels = np.array(data.images), np.array(data.labels)
    given = images if task == "denoise" else (images, labels)
    with Meter(with_self=True) as meter:
        with meter.measuring("search"):
            result = search(given, time=limit, space=space, task=task or data.task)
        with meter.measuring("model"):
            model = result.model
        with meter.measuring("predict one"):
            model.predict(images[0])
        with meter.measuring(f"predict {len(images[:PREDICTED])}"):
            model.predict(images[:PREDICTED])
        with meter.measuring("evaluate"):
            result.evaluate(given)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--time", required=True)
    parser.add_argument("--space", default="default")
    parser.add_argument("--task")
    flags = parser.parse_args()
    is_pretrained = flags.space != "scratch" and flags.task != "denoise"
    loaded = vit.data.load(flags.data, for_backbone=is_pretrained)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(loaded, flags.time, flags.space, flags.task)
