"""Logical GPUs whose engines answer at once, so that only the work around them is timed."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from pipeline.version import python_path
from vit.engine.protocol import Assignment, DeviceInfo, Progress
from vit.training.job import Epoch

# Every process of Ray runs this, and only a GPU's worker should pay for the imports above.
STAND_IN = """import sys, types
def __getattr__(name):
    if name not in ("Engine", "Backend"):
        raise AttributeError(name)
    import benchmarks.stand_in
    return getattr(benchmarks.stand_in, name)
module = types.ModuleType("stand_in")
module.__getattr__ = __getattr__
sys.modules["vit.engine.engine"] = sys.modules["vit.training.backend"] = module
"""


class Backend:
    best = bool


class Engine:
    """Takes the place of the real one. A result is one epoch, and a byte in a tally."""

    def __init__(self, *_: Any) -> None:
        self.tally = os.open(os.environ["TALLY"], os.O_WRONLY | os.O_APPEND)
        sys.modules.setdefault("torch", sys.modules[__name__])  # spares each worker the import

    async def describe(self) -> DeviceInfo:
        return DeviceInfo("stand-in")

    async def memory_share(self, *_: Any) -> float:
        return 0

    async def admit(self, *_: Any) -> bool:
        """The first trials wait for each other, or they would starve those that are starting."""
        os.write(self.tally, b"t")
        while os.fstat(self.tally).st_size < int(os.environ["LANES"]):
            await asyncio.sleep(1)
        return True

    async def advance(self, assignment: Assignment, seen: int, *_: Any) -> Progress:
        os.write(self.tally, b"r")
        epochs, score = assignment.job.epochs, 0.5  # ASHA lets ties pass
        names = ("train_loss", "val_loss", "val_acc", "drop_rate")
        epoch = Epoch(dict.fromkeys(names, score), images=1000 * (seen + 1), seconds=seen + 1)
        return Progress([epoch], (seen + 1) / epochs)

    async def release(self, *_: Any) -> None:
        pass

    forget = release


def stand_in_environment(folder: Path, gpus: int, lanes: int) -> dict[str, str]:
    (folder / "sitecustomize.py").write_text(STAND_IN)
    (folder / "tally").touch()
    return {
        "PYTHONPATH": python_path(folder),
        "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": gpus}),
        "MLFLOW_TRACKING_URI": "",
        "TALLY": str(folder / "tally"),
        "LANES": str(gpus * lanes),
    }
