"""Test accuracy under --time, with no other flag, beside a published figure.

python -m benchmarks.accuracy --data PATH --time 2m [--published PERCENT]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import print_table

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--time", required=True)
    parser.add_argument("--published", type=float, help="In percent.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pipeline.search", "--data", flags.data]
        command += ["--time", flags.time, "--out", f"{folder}/out"]
        start = time.perf_counter()
        subprocess.run([*command, "--tracking-uri", f"sqlite:///{folder}/mlflow.db"], check=True)
        seconds = time.perf_counter() - start
        best = json.loads(Path(folder, "out/summary.json").read_text())["best"]
    header = ["--time", "took, s", "final epochs", "test accuracy", "published"]
    row = [flags.time, f"{seconds:.0f}", best["epochs"], f"{best['test_acc']:.2%}", flags.published]
    print_table(header, [row])
