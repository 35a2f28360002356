"""Logical GPUs whose engines answer at once, so that only the work around them is timed."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

STAND_IN = """import sys, benchmarks.stand_in
sys.modules["vit.training.engine"] = sys.modules["vit.training.device"] = benchmarks.stand_in
"""


class Backend:
    best = bool


class Engine:
    """Takes the place of the real one. A result is one epoch, and a byte in a tally."""

    def __init__(self, *_: Any) -> None:
        self.tally = os.open(os.environ["TALLY"], os.O_WRONLY | os.O_APPEND)
        sys.modules.setdefault("torch", sys.modules[__name__])  # spares each worker the import

    def describe(self) -> tuple[str, None]:
        return "stand-in", None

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
