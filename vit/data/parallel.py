"""Run a function over many pictures on all cores, with a progress bar.

joblib and rich are imported late: loading a cached set needs neither.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

from vit.data.decode import Picture, Pixels, UnreadableImage, decode
from vit.shapes import PixelRange, Shape

MAX_CHUNK = 64  # pictures sent to a worker at once
WAVE = 16  # chunks a worker may run ahead of a slow reader: joblib itself never waits for one
MAX_WORKERS, PICTURES_WORTH_A_WORKER = 32, 32


def decode_files(
    files: Sequence[Path], shape: Shape, pixel_range: PixelRange | None = None
) -> Iterator[Pixels | UnreadableImage]:
    """Each file's pixels as training would see them, or why it has none, in order."""
    function = partial(decode, shape=shape, pixel_range=pixel_range)
    return map_pictures(function, files, count=len(files), title="Reading images")


def worker_count(pictures: int) -> int:
    from joblib import cpu_count

    return max(1, min(cpu_count(), MAX_WORKERS, pictures // PICTURES_WORTH_A_WORKER))


def map_pictures[T](
    function: Callable[[Picture], T],
    pictures: Iterable[Picture],
    *,
    count: int,
    title: str,
    in_process: bool = False,
) -> Iterator[T | UnreadableImage]:
    """Each picture's result, or why it has none, in order."""
    from joblib import Parallel, delayed, parallel_config
    from rich.console import Console
    from rich.progress import Progress

    workers = 1 if in_process else worker_count(count)
    size = max(1, min(MAX_CHUNK, count // (4 * workers)))
    # Processes, since small images spend their time in Python. Unlike multiprocessing's,
    # joblib's neither fork a threaded caller nor run its script again.
    with parallel_config("loky", idle_worker_timeout=10):
        pool = Parallel(workers, return_as="generator", max_nbytes=None, batch_size=1)
    remaining = iter(pictures)
    chunks = iter(lambda: list(islice(remaining, size)), [])
    console = Console(stderr=True)
    # Left to redirect, the bar would send whatever the caller prints meanwhile to standard error.
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task(title, total=count)
        for first in chunks:
            wave = chain([first], islice(chunks, WAVE * workers - 1))
            for results in pool(delayed(_map_chunk)(function, chunk) for chunk in wave):
                yield from results
                progress.advance(bar, len(results))


def _map_chunk[T](
    function: Callable[[Picture], T], chunk: list[Picture]
) -> list[T | UnreadableImage]:
    results: list[T | UnreadableImage] = []
    for picture in chunk:
        try:
            results.append(function(picture))
        except UnreadableImage as error:
            results.append(error)
    return results
