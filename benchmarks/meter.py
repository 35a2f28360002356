"""A table of seconds and peak memory. Linux only.

Memory is the sum of the processes' proportional set sizes, so what they share counts once. It is
read every second, which misses the peak of anything shorter.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Event

import psutil

from benchmarks.reporting import print_table

SAMPLE_SECONDS = 1.0  # reading a large process's memory takes tens of milliseconds


class Meter(AbstractContextManager["Meter"]):
    """Watches this process's children, and itself if `with_self`. It prints even after a fault."""

    def __init__(self, with_self: bool) -> None:
        self._with_self, self._rows = with_self, list[list[str]]()

    @contextmanager
    def measuring(self, name: str) -> Iterator[None]:
        with ThreadPoolExecutor() as watcher:
            peak, start = watcher.submit(self._peak_bytes, done := Event()), time.perf_counter()
            try:
                yield
                seconds = time.perf_counter() - start
            finally:
                done.set()
        self._rows.append([name, f"{seconds:.2f}", f"{peak.result() / 1e9:.1f}"])

    def __exit__(self, *_: object) -> None:
        print_table(["", "s", "peak memory, GB"], self._rows)

    def _peak_bytes(self, done: Event) -> int:
        peak = 0
        while not done.wait(SAMPLE_SECONDS):
            peak = max(peak, self._bytes())
        return max(peak, self._bytes())

    def _bytes(self) -> int:
        total, own = 0, psutil.Process()
        for process in own.children(recursive=True) + ([own] if self._with_self else []):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total
