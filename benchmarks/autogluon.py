"""Test errors beside AutoGluon's, with the same time limit and the same splits.

python -m benchmarks.autogluon FOLDER... --python PEER_VENV/bin/python [--time 2m] [--limit N]

Each folder holds image files with classes. AutoGluon runs `medium_quality`, whose MobileNetV3 is
a far weaker backbone than its default one. Each side's time runs from its launch to its answers
for the test images. Both rank by plain accuracy.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

from benchmarks.accuracy import timed_search
from benchmarks.reporting import print_table
from pipeline.options import parse_duration

PEER = Path(__file__).with_name("autogluon_peer.py")


def peer_errors(python: str, data: Path, search: Path, seconds: float) -> tuple[float, float]:
    """Its share of wrong answers on the images that tested `search`, and its seconds."""
    out = search.parent
    subprocess.run([python, "-P", PEER, search, data, str(seconds), out], check=True, cwd=out)
    errors, took = json.loads((out / "peer.json").read_text())
    return errors, took


def main(folders: list[Path], python: str, limit: str, flags: list[str]) -> None:
    rows, ratios = [], []
    for data in map(Path.absolute, folders):
        with tempfile.TemporaryDirectory() as scratch:
            given = ["--data", str(data), "--time", limit, "--objective", "clean", *flags]
            accuracy, images, our_seconds = timed_search(given, Path(scratch))
            theirs, seconds = peer_errors(python, data, Path(scratch, "out"), parse_duration(limit))
        fewest = 0.5 / images  # a flawless side would make the mean 0, or endless
        ratios.append(ratio := max(1 - accuracy, fewest) / max(theirs, fewest))
        ours = [f"{1 - accuracy:.2%}", f"{our_seconds:.0f}"]
        rows.append([data.name, images, *ours, f"{theirs:.2%}", f"{seconds:.0f}", f"{ratio:.2f}"])
        print(*rows[-1], sep=" | ")
    header = ["data", "test images", "our errors", "took, s", "AutoGluon's", "took, s", "ratio"]
    print_table(header, rows)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        allow_abbrev=False, description=__doc__, epilog="Other flags go to our search."
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--python", required=True, help="Of an environment with AutoGluon.")
    parser.add_argument("--time", default="2m")
    own, others = parser.parse_known_args()
    main(own.folders, own.python, own.time, others)
