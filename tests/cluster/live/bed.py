"""What the tests on real servers share."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pipeline.version import ROOT
from tests.pipeline.harness import TINY, Workshop, descendants

SPACE = TINY + "depth: 1\ndrop_type: [none, mask]\nlr: {low: 1e-3, high: 1e-2}\n"
FLAGS = ["--space", "space.yaml", "--out", "out", "--confirm", 0, "--final-epochs", 0]


class Hold:
    """Stalls trials on the nodes that have its `environment`."""

    def __init__(self, folder):
        self.file = folder / "hold"
        self.environment = {
            "PYTHONPATH": str(Path(__file__).with_name("stand_in")),
            "HOLD": str(self.file),
            "CALLS": os.devnull,
        }

    def begin(self):
        for mark in self.file.parent.glob("held.*"):
            mark.unlink()
        self.file.touch()

    def end(self):
        self.file.unlink()

    def on(self, node):
        """The folder names of the trials that have stalled there."""
        return {mark.suffix[1:] for mark in self.file.parent.glob(f"held.{node}.*")}


def submitter(path, **environment):
    """Only the machine that submits has this package."""
    paths = os.pathsep.join(filter(None, [environment.pop("PYTHONPATH", ""), str(ROOT)]))
    return Workshop(path, SPACE, {"PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": None} | environment)


@contextmanager
def running(command, log, environment=None, **popen):
    """pytest shows the end of `log` if a test fails."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with log.open("ab") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {"PATH": path} | (environment or {}),
            cwd=log.parent,
            stdout=file,
            stderr=file,
            **popen,
        )
    try:
        yield process
    finally:
        family = descendants(process) if process.poll() is None else []
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        kill(*family, process)
        process.wait()
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}")


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
