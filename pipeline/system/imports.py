"""What importing large libraries costs, and what it prints."""

import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def uncollected() -> Iterator[None]:
    """Python spends up to a third of a large import on looking for garbage among what it adds."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def forgo_widgets() -> None:
    """In a notebook, importing Ray and Optuna asks for ipywidgets, which we never show."""
    logging.getLogger("ray.widgets.util").addFilter(lambda _: False)
    warnings.filterwarnings("ignore", "IProgress not found")
