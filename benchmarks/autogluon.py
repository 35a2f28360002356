"""Test errors beside AutoGluon's, with the same time limit and the same splits.

python -m benchmarks.autogluon FOLDER... --python PEER_VENV/bin/python [--time 2m] [--limit N]

Each folder holds image files with classes. AutoGluon runs `medium_quality`, whose MobileNetV3 is
a far weaker backbone than its default one. Each side's time runs from its launch to its answers
for the test images. Both rank by plain accuracy.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.accuracy import timed_search
from benchmarks.reporting import print_table
from pipeline.options import parse_duration

PEER = Path(__file__).with_name("autogluon_peer.py")


def peer_errors(python: str, data: Path, search: Path, seconds: float) -> tuple[float, float]:
    """Its share of wrong answers, and its seconds."""
    images, out = search / "images.csv", search.parent
    subprocess.run([python, "-P", PEER, images, data, str(seconds), out], check=True, cwd=out)
    answers, took = json.loads((out / "peer.json").read_text())
    tested = [
        row for row in csv.DictReader(images.read_text().splitlines()) if row["split"] == "test"
    ]
    return fmean(answers[str(data / row["path"])] != row["label"] for row in tested), took


def main(folders: list[Path], python: str, limit: str, flags: list[str]) -> None:
    rows, ratios = [], []
    for data in map(Path.absolute, folders):
        with tempfile.TemporaryDirectory() as scratch:
            given = ["--data", str(data), "--time", limit, "--objective", "clean", *flags]
            accuracy, our_seconds = timed_search(given, Path(scratch))
            theirs, seconds = peer_errors(python, data, Path(scratch, "out"), parse_duration(limit))
        ratios.append(ratio := (1 - accuracy) / max(theirs, 1e-9))
        ours = [f"{1 - accuracy:.2%}", f"{our_seconds:.0f}"]
        rows.append([data.name, *ours, f"{theirs:.2%}", f"{seconds:.0f}", f"{ratio:.2f}"])
    print_table(["data", "our errors", "took, s", "AutoGluon's", "took, s", "ratio"], rows)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios) if all(ratios) else 0:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        allow_abbrev=False, description=__doc__, epilog="Other flags go to our search."
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--python", required=True, help="Of an environment with AutoGluon.")
    parser.add_argument("--time", default="2m")
    own, others = parser.parse_known_args()
    main(own.folders, own.python, own.time, others)
