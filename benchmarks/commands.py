"""Seconds and peak memory of a search, and of each command that then uses its result.

python -m benchmarks.commands --data PATH [--images PATH] [--only NAME...] [flags of the search]

They run in a temporary folder, so paths among the search's flags must be absolute.
`benchmarks.meter` says how memory is counted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.meter import Meter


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


def run(arguments: list[str], folder: str) -> None:
    environment = os.environ | {"XDG_CACHE_HOME": folder, "HF_HUB_CACHE": HF_HUB_CACHE}
    environment["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False, description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--images", type=Path, help="To predict; by default the data.")
    names = list(commands(Path(), Path(), []))
    parser.add_argument("--only", nargs="+", choices=names[1:], help="To run after the search.")
    own, others = parser.parse_known_args()
    every = commands(own.data.absolute(), (own.images or own.data).absolute(), others)
    with tempfile.TemporaryDirectory() as scratch, Meter(with_self=False) as meter:
        for name in ["search", *own.only] if own.only else names:
            with meter.measuring(name):
                run(every[name], scratch)
