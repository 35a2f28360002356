"""On PYTHONPATH, this makes logical GPUs out of the CPU, with faults that a depth selects.

With FAULTS=1, depth 3 kills its worker, depth 4 fits only alone, depth 5 never fits, and depth 6
raises an error.
"""

import os
import sys
from importlib.machinery import PathFinder


def alter(engine_module):
    import torch

    engine_type, advance = engine_module.Engine, engine_module.Engine.advance

    async def faulty_advance(engine, assignment, *arguments, **keywords):
        with open(os.environ["CALLS"], "a") as calls:  # noqa: PTH123
            gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
            print(os.getpid(), gpu, len(engine._claims), assignment.folder.name, file=calls)
        depth = assignment.job.params.depth if "FAULTS" in os.environ else 0
        alone = engine._claims.get(assignment.folder) == 1
        if depth == 3:
            os._exit(1)
        if depth == 5 or (depth == 4 and not alone):
            with engine_module._memory_errors():
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9 TiB. And so")
        if depth == 6:
            raise ValueError("a planted error")
        return await advance(engine, assignment, *arguments, **keywords)

    async def describe(engine):
        return engine_module.DeviceInfo("stand-in")

    engine_type.advance = faulty_advance
    engine_type.describe = describe


class AfterImport:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "vit.engine.engine":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), alter(module))
        return spec


sys.meta_path.insert(0, AfterImport)
