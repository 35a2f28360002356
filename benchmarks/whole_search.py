"""The same trials for the same epochs, from launch to exit: our search beside the stock pipeline.

python -m benchmarks.whole_search --data PATH [--epochs 3] [--limit N]
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.reporting import gpu_name, print_table
from pipeline.record.journal import open_journal
from pipeline.record.trial import Trial
from pipeline.version import ROOT, python_path
from vit.data import Dataset, load

# What timm and a DataLoader can do too. The grid has 24 points.
RECIPE = {"optimizer": "adamw", "pool": "cls", "augment": "crop", "flip": True, "drop_prob": 0.25}
GRID = {"drop_type": ["none", "remove"], "depth": [3, 4, 5, 6, 7, 8], "patch_size": [4, 8]}


def timed(arguments: list[object], folder: Path) -> tuple[float, float]:
    """Seconds to the first validation score, and to the exit."""
    folder.mkdir()
    environment = os.environ | {"PYTHONPATH": python_path(ROOT), "PYTHONUNBUFFERED": "1"}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=folder, env=environment,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    ) as process:  # fmt: skip
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    if process.returncode:
        sys.exit("".join(line for _, line in lines[-40:]))
    return next(at for at, line in lines if "val_acc " in line), time.perf_counter() - start


def searching_seconds(trials: list[Trial]) -> float:
    """From the first epoch's start to the last one's end."""
    ends = [trial.ended.timestamp() for trial in trials if trial.ended]
    return max(ends) - min(end - t.latest.seconds for end, t in zip(ends, trials, strict=True))


def bare_seconds(data: Dataset, trials: list[Trial], folder: Path) -> float:
    """The same trials on the same lanes, without Ray, Optuna or MLflow."""
    from vit.cost import cost_of
    from vit.engine.engine import Engine
    from vit.engine.protocol import Assignment
    from vit.engine.sharing import default_lanes
    from vit.training.backend import Backend

    engine, first = Engine(data, Backend.best(gpu=True)), trials[0]
    waiting = [Assignment(trial.job, folder / str(trial.number)) for trial in trials]

    async def lane() -> None:
        while waiting:
            assignment = waiting.pop(0)
            await engine.advance(assignment, 0, assignment.job.epochs, seconds=1e9)
            await engine.release(assignment)

    async def lanes() -> float:
        await engine.throughput(first.job, 0.01)  # loads the kernels
        cost = cost_of(first.params, data.shape, first.job.config_for(data).head)
        count = default_lanes(first.params, cost)
        start = time.perf_counter()
        await asyncio.gather(*(lane() for _ in range(count)))
        return time.perf_counter() - start

    return asyncio.run(lanes())


def main(source: str, epochs: int, limit: int | None, scratch: Path) -> None:
    data, gpu = load(source, limit=limit), gpu_name()
    splits = {"train": data.train, "val": data.val, "test": data.test}
    arrays = {f"x_{name}": data.images[rows] for name, rows in splits.items()}
    arrays |= {f"y_{name}": data.labels[rows] for name, rows in splits.items()}
    np.savez(scratch / "data.npz", **arrays, allow_pickle=False)
    size = {"dim": 192, "batch_size": 256} if gpu else {"dim": 64, "batch_size": 128}
    (scratch / "space.yaml").write_text(yaml.safe_dump(RECIPE | GRID | size))

    flags = ["--data", "../data.npz", "--space", "../space.yaml", "--out", "out", "--trials", 24]
    flags += ["--epochs", epochs, "--confirm", 0, "--final-epochs", 0, "--no-pruning"]
    first, whole = timed(["-m", "pipeline.search", *flags], scratch / "ours")
    trials = open_journal(scratch / "ours/out/study.log").trials()
    assert [trial.outcome for trial in trials] == ["completed"] * 24
    (scratch / "trials.json").write_text(json.dumps([t.params.model_dump() for t in trials]))

    rows = [["vit-search", f"{first:.1f}", f"{whole:.1f}", "", ""]]
    peers = {"loader": "stock, DataLoader", "device": "stock, data on the GPU"}
    for feed in peers if gpu else ["loader"]:
        command = ["-m", "benchmarks.stock_pipeline", "../data.npz", "../trials.json", epochs, feed]
        their_first, theirs = timed(command, scratch / feed)
        ratios = [f"{first / their_first:.2f}", f"{theirs / whole:.2f}"]
        rows.append([peers[feed], f"{their_first:.1f}", f"{theirs:.1f}", *ratios])
    print_table(["", "first result, s", "exit, s", "our first result, share", "our speed-up"], rows)
    print(f"\n24 trials of {epochs} epochs on {len(data.train):,} images of {data.name}.")
    if gpu:
        inside, bare = searching_seconds(trials), bare_seconds(data, trials, scratch / "bare")
        print(
            f"Training took {inside:.1f} s in the search, {bare:.1f} s bare: {bare / inside:.0%}."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="Square images of 16 px or more, whose side 8 divides."
    )
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--limit", type=int)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(flags.data, flags.epochs, flags.limit, Path(folder))
