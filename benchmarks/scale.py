"""What a trial that does no work costs the driver, at 200 trials and at 2,000.

python -m benchmarks.scale
"""

import os
import tempfile
import time
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.reporting import print_table
from benchmarks.stand_in import stand_in_environment
from pipeline.errors import SearchFailed
from pipeline.record.trial import Trial
from pipeline.search import Options, search
from pipeline.stages.proposer import Proposer

WARM, FEW, MANY = 50, 200, 2000


def marks() -> list[tuple[float, float, int]]:
    """At each proposal: the clock, the sampler's seconds so far, and the driver's bytes."""
    found, sampling, propose = [], 0.0, Proposer.propose

    def timed(proposer: Proposer) -> Trial | None:
        nonlocal sampling
        found.append((start := time.perf_counter(), sampling, psutil.Process().memory_info().rss))
        if len(found) > MANY:
            raise SearchFailed("enough")
        trial = propose(proposer)
        sampling += time.perf_counter() - start
        return trial

    with tempfile.TemporaryDirectory() as folder, chdir(folder), Path("log").open("w") as log:
        os.environ.update(stand_in_environment(Path(folder), gpus=1, lanes=2))
        with patch.object(Proposer, "propose", timed), redirect_stdout(log), suppress(SearchFailed):
            search(Options(space="full", trials=2 * MANY, epochs=1, lanes=2))
    return found


if __name__ == "__main__":
    found, rows = marks(), []
    for first, last in ((WARM, FEW), (FEW, MANY)):
        seconds, sampling, grown = (
            (after - before) / (last - first)
            for before, after in zip(found[first], found[last], strict=True)
        )
        costs = [1000 * (seconds - sampling), 1000 * sampling, grown / 1024]
        rows.append([f"{first} to {last}", *(f"{cost:.0f}" for cost in costs)])
    print_table(["trials", "ms a trial", "and in the sampler", "KiB a trial"], rows)
