"""Seconds and peak memory of a search on arrays from Python, and of each use of its result.

python -m benchmarks.python_api --data PATH --time 30s [--space scratch] [--task denoise]

The data is decoded first, and that is not timed. Memory is counted as in `benchmarks.commands`,
and includes the arrays. The search keeps a copy of them in vit-search's cache.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from threading import Event

import numpy as np
import psutil

import vit.data
from benchmarks.commands import SAMPLE_SECONDS, memory_of
from benchmarks.reporting import print_table
from pipeline.search import search

PREDICTED = 300  # images


def peak_memory(done: Event) -> int:
    peak = 0
    while not done.wait(SAMPLE_SECONDS):
        peak = max(peak, memory_of(psutil.Process()))
    return max(peak, memory_of(psutil.Process()))


def main(data: vit.data.Dataset, limit: str, space: str, task: str | None) -> None:
    rows = []

    def timed[T](name: str, call: Callable[[], T]) -> T:
        with ThreadPoolExecutor() as watcher:
            peak, start = watcher.submit(peak_memory, done := Event()), time.perf_counter()
            try:
                value, seconds = call(), time.perf_counter() - start
            finally:
                done.set()
        rows.append([name, f"{seconds:.2f}", f"{peak.result() / 1e9:.1f}"])
        return value

    images, labels = np.array(data.images), np.array(data.labels)
    given = images if task == "denoise" else (images, labels)
    result = timed("search", lambda: search(given, time=limit, space=space, task=task or data.task))
    model = timed("model", lambda: result.model)
    timed("predict one", lambda: model.predict(images[0]))
    timed(f"predict {len(images[:PREDICTED])}", lambda: model.predict(images[:PREDICTED]))
    timed("evaluate", lambda: result.evaluate(given))
    print_table(["call", "s", "peak memory, GB"], rows)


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
