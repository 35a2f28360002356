"""What a model learns to do. Each folder here is a task, named as `--task` names it.

A task has two halves. `spec.py` holds `SPEC`, which the driver reads without torch, and `task.py`
holds `TASK`, the arithmetic.
"""

import importlib
import pkgutil
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from vit.errors import InputError

if TYPE_CHECKING:
    from vit.tasks.spec import TaskSpec
    from vit.tasks.task import Task

TASK_NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def load_spec(name: str) -> "TaskSpec":
    return _half(name, "spec").SPEC


def load_task(name: str) -> "Task":
    return _half(name, "task").TASK


@cache
def _half(name: str, half: str) -> ModuleType:
    if name not in TASK_NAMES:  # the name may come from a stored file
        raise InputError(f"This release has no task {name!r}. Upgrade vit-search.")
    return importlib.import_module(f"{__name__}.{name}.{half}")
