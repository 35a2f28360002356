"""How many results a second one driver sustains: `python -m benchmarks.driver`.

A real search, with its journal and MLflow, on logical GPUs whose engines answer at once.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.reporting import print_table
from benchmarks.stand_in import stand_in_environment


def measure(folder: Path, gpus: int, lanes: int, epochs: int, seconds: float) -> list[str]:
    environment, tally = stand_in_environment(folder, gpus, lanes), folder / "tally"
    flags = [f"--lanes={lanes}", f"--epochs={epochs}", "--trials=1000000"]
    search = [sys.executable, "-m", "pipeline.search", *flags]
    driver = psutil.Popen(
        search, cwd=folder, env=os.environ | environment, stdout=subprocess.DEVNULL
    )

    def counts() -> tuple[float, ...]:
        marks, cpu = tally.read_bytes(), sum(driver.cpu_times()[:2])
        return marks.count(b"r"), marks.count(b"t"), cpu

    try:
        while counts()[1] < gpus * lanes:
            if driver.poll() is not None:
                sys.exit("The search ended before all its lanes ran.")
            time.sleep(1)
        time.sleep(seconds / 4)
        before = counts()
        time.sleep(seconds)
        results, trials, cpu = (now - then for now, then in zip(counts(), before, strict=True))
    finally:
        driver.send_signal(signal.SIGKILL)
        driver.wait()
    rates = [f"{results / seconds:.0f}", f"{trials / seconds:.1f}"]
    return [*rates, f"{cpu / seconds:.0%}", f"{1000 * cpu / results:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=16)
    parser.add_argument("--lanes", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--epochs", type=int, default=100_000, help="of a trial")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        row = measure(Path(folder), **vars(parser.parse_args()))
    print_table(["results/s", "trials/s", "driver's core", "its CPU ms a result"], [row])


if __name__ == "__main__":
    main()
