"""Run a function over many pictures on all cores, with a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config
from rich.console import Console
from rich.progress import track

from vit.data.decode import Picture, UnreadableImage

T = TypeVar("T")
CHUNK = 64
MAX_WORKERS = 32


def map_pictures(
    function: Callable[[Picture], T],
    pictures: Iterable[Picture],
    *,
    count: int,
    title: str,
    in_process: bool,
) -> Iterator[T | UnreadableImage]:
    """Each picture's result, or why it has none, in order."""
    remaining = iter(pictures)
    chunks = iter(lambda: list(islice(remaining, CHUNK)), [])
    workers = 1 if in_process else max(1, min(cpu_count(), MAX_WORKERS, count // CHUNK))
    # Processes, since small images spend their time in Python. Unlike multiprocessing's,
    # joblib's neither fork a threaded caller nor run its script again.
    with parallel_config("loky", idle_worker_timeout=10):
        pool = Parallel(workers, return_as="generator", max_nbytes=None)
    done = pool(delayed(_map_chunk)(function, chunk) for chunk in chunks)
    console = Console(stderr=True)
    results = (result for chunk in done for result in chunk)
    yield from track(
        results, title, count, console=console, transient=True, disable=not console.is_terminal
    )


def _map_chunk(function: Callable[[Picture], T], chunk: list[Picture]) -> list[T | UnreadableImage]:
    results: list[T | UnreadableImage] = []
    for picture in chunk:
        try:
            results.append(function(picture))
        except UnreadableImage as error:
            results.append(error)
    return results
