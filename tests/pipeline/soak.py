"""Kills a search at random moments, then audits it: python -m tests.pipeline.soak [KILLS] [SEED]"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

from tests.pipeline.harness import SPACE, Workshop, descendants, is_alive, wait_for


def soak(kills=30, seed=0):
    rng, finished, trials = random.Random(seed), {}, 20
    with tempfile.TemporaryDirectory() as folder:
        shop = Workshop(folder, SPACE)
        while kills:
            process = shop.start("--trials", trials, "--epochs", 18)
            with suppress(subprocess.TimeoutExpired):
                assert process.wait(rng.uniform(0.5, 16)) == 0, process.stdout.read()
                trials += 10  # it finished first, so extend it
                continue
            family, kills = descendants(process), kills - 1
            process.kill()
            process.wait()
            killed = time.monotonic()
            wait_for(lambda: not any(map(is_alive, family)), 10)  # noqa: B023
            now = {t.uid: t.history for t in shop.trials() if t.outcome != "running"}
            assert now.items() >= finished.items(), "a finished trial was lost or changed"
            finished = now
            print(f"{len(now)} trials finished; all gone {time.monotonic() - killed:.1f} s later")
        shop.run("--trials", trials, "--epochs", 18)
        print(f"The study, MLflow and trials.parquet agree on {len(shop.audit())} trials.")


if __name__ == "__main__":
    soak(*map(int, sys.argv[1:]))
