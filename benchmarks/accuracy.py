"""Test accuracy under --time, with no other flag, as the mean of several seeds.

python -m benchmarks.accuracy --data PATH --time 2m [--seeds 3] [--limit N] [--published PERCENT]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.reporting import print_table


class Outcome(NamedTuple):
    accuracy: float
    images: int  # of the test split, that were scored
    seconds: float  # from launch to exit


def timed_search(flags: list[str], folder: Path) -> Outcome:
    """A new one, which goes to `out`."""
    command = [sys.executable, "-m", "pipeline.search", *flags]
    command += ["--out", f"{folder}/out", "--tracking-uri", f"sqlite:///{folder}/mlflow.db"]
    # The weights are cached, as they are from a user's second search on. The images are not.
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "HF_HUB_CACHE": HF_HUB_CACHE}
    start = time.perf_counter()
    subprocess.run(command, check=True, env=environment)
    seconds = time.perf_counter() - start
    summary = json.loads((folder / "out/summary.json").read_text())
    return Outcome(summary["best"]["test_acc"], summary["standing"]["images"], seconds)


def measure(flags: list[str], seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        return timed_search([*flags, "--seed", str(seed)], Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        allow_abbrev=False, description=__doc__, epilog="Other flags go to the search."
    )
    parser.add_argument("--time", required=True)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--published", type=float, help="In percent.")
    own, others = parser.parse_known_args()
    runs = [measure([*others, "--time", own.time], seed) for seed in range(own.seeds)]
    scores, images, seconds = zip(*runs, strict=True)
    row = {
        "--time": own.time,
        "took, s": ", ".join(f"{each:.0f}" for each in seconds),
        "test accuracy": ", ".join(f"{each:.2%}" for each in scores),
        "mean": f"{fmean(scores):.2%}",
        "test images": f"{images[0]:,}",
        "published": own.published or "",
    }
    print_table(list(row), [list(row.values())])
