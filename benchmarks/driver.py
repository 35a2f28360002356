"""How many results a second one driver sustains: `python -m benchmarks.driver`.

A real search, with its journal and MLflow, on logical GPUs whose engines answer at once.
"""

import argparse
import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.reporting import print_table

STAND_IN = """import sys, benchmarks.driver
sys.modules["vit.training.engine"] = sys.modules["vit.training.device"] = benchmarks.driver
"""


class Backend:
    best = bool


class Engine:
    """Takes the place of the real one. A result is one epoch, and a byte in a tally."""

    def __init__(self, *_: Any) -> None:
        self.tally = os.open(os.environ["TALLY"], os.O_WRONLY | os.O_APPEND)
        sys.modules.setdefault("torch", sys.modules[__name__])  # spares each worker the import

    def describe(self) -> tuple[str, bool]:
        return "stand-in", True

    async def admit(self, *_: Any) -> bool:
        """The first trials wait for each other, or they would starve those that are starting."""
        os.write(self.tally, b"t")
        while os.fstat(self.tally).st_size < int(os.environ["LANES"]):
            await asyncio.sleep(1)
        return True

    def advance(self, assignment: Any, seen: int, *_: Any) -> Any:
        from vit.training.job import Progress

        os.write(self.tally, b"r")
        epochs, score = assignment.job.epochs, 0.5  # ASHA lets ties pass
        names = ("train_loss", "val_loss", "val_acc", "drop_rate")
        metrics = dict.fromkeys(names, score) | {"seconds": seen + 1, "images": 1000 * (seen + 1)}
        return Progress([metrics], (seen + 1) / epochs)

    async def release(self, *_: Any) -> None:
        pass

    forget = release


def stand_in_environment(folder: Path, gpus: int, lanes: int) -> dict[str, str]:
    (folder / "sitecustomize.py").write_text(STAND_IN)
    (folder / "tally").touch()
    return {
        "PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[1])]),
        "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": gpus}),
        "MLFLOW_TRACKING_URI": "",
        "TALLY": str(folder / "tally"),
        "LANES": str(gpus * lanes),
    }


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
