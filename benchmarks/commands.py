"""Seconds and peak memory of a search, and of each command that then uses its result.

python -m benchmarks.commands --data PATH [--images PATH] [--only NAME...] [flags of the search]

They run in a temporary folder, so paths among the search's flags must be absolute. Memory is the
sum of a command's processes' proportional set sizes, so what they share counts once. It is read
every second, which misses the peak of a shorter command. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.reporting import print_table

SAMPLE_SECONDS = 1.0  # reading a large process's memory takes tens of milliseconds


def commands(data: Path, images: Path, flags: list[str]) -> dict[str, list[str]]:
    """The arguments of Python, in an order in which they can run."""
    search = ["-m", "pipeline.search", "--data", str(data), "--out", "out", *flags]
    return {
        "search": search,
        "again": search,
        "report": ["-m", "pipeline.report", "out"],
        "predict": ["-m", "pipeline.predict", "out", str(images)],
        "evaluate": ["-m", "pipeline.evaluate", "out", str(data)],
        "export": ["-m", "pipeline.export", "out", "--format", "onnx"],
        "train": ["-m", "pipeline.train", "out", "--epochs", "1", "--out", "trained"],
    }


def memory_of(process: psutil.Process) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_full_info().pss
    return total


def measure(arguments: list[str], folder: str) -> tuple[float, int]:
    """Its seconds, and the most bytes that it was seen to hold."""
    environment = os.environ | {"XDG_CACHE_HOME": folder, "HF_HUB_CACHE": HF_HUB_CACHE}
    environment["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment)
    watched = psutil.Process(process.pid)
    while process.returncode is None:
        peak = max(peak, memory_of(watched))
        with suppress(subprocess.TimeoutExpired):
            process.wait(SAMPLE_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False, description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--images", type=Path, help="To predict; by default the data.")
    names = list(commands(Path(), Path(), []))
    parser.add_argument("--only", nargs="+", choices=names[1:], help="To run after the search.")
    own, others = parser.parse_known_args()
    every, rows = commands(own.data.absolute(), (own.images or own.data).absolute(), others), []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for name in ["search", *own.only] if own.only else names:
                seconds, peak = measure(every[name], scratch)
                rows.append([name, f"{seconds:.1f}", f"{peak / 1e9:.1f}"])
        finally:
            print_table(["command", "s", "peak memory, GB"], rows)
