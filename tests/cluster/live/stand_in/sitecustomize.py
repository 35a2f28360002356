"""Logical GPUs whose trials stall after one epoch, for as long as the file HOLD exists.

So a test decides what happens in mid-search, however slow its machine is.
"""

import asyncio
import os
import runpy
from pathlib import Path

SHARED = Path(__file__).parents[3] / "pipeline/stand_in/sitecustomize.py"
logical = runpy.run_path(str(SHARED))["AfterImport"].find_spec.__globals__
make_logical = logical["alter"]


def alter(engine_module):
    make_logical(engine_module)
    advance = engine_module.Engine.advance

    async def held_advance(engine, assignment, seen, epoch, seconds):
        hold, name = Path(os.environ["HOLD"]), assignment.folder.name
        node = os.environ.get("SLURMD_NODENAME") or os.environ["NODE"]
        if not hold.exists():
            return await advance(engine, assignment, seen, epoch, seconds)
        await advance(engine, assignment, 0, 1, 60)
        hold.with_name(f"held.{node}.{name}").touch()
        await asyncio.sleep(0.5)
        return engine_module.Progress([], 0)

    engine_module.Engine.advance = held_advance


logical["alter"] = alter
