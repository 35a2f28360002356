"""Ends a private Ray when its driver is gone, however that happened, and removes its files.

After a `kill -9`, Ray's agents would live on for a minute. This script waits for its standard
input to close. The processes that the driver started carry its random mark in their environment.
"""

import select
import shutil
import sys
import time
from contextlib import suppress

import psutil

MARK = "VIT_SEARCH_OWNER"
STARTING_SECONDS = 30


def marked_families(mark: str) -> set[psutil.Process]:
    """Agents lose the mark when they rename themselves, so they are known by their parent."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                found |= {process, *process.children(recursive=True)}
    return found


if __name__ == "__main__":
    mark, scratch = sys.argv[1:]
    started, ours = time.monotonic(), set()
    while time.monotonic() < started + STARTING_SECONDS:
        if select.select([sys.stdin], [], [], 0.25 if time.monotonic() < started + 5 else 1)[0]:
            break
        ours |= marked_families(mark)  # now, since the parent dies with the driver
    sys.stdin.read()
    for _ in range(20):  # again, for any that a dying process had just started
        if not (ours := ours | marked_families(mark)):
            break
        while ours:
            with suppress(psutil.Error):
                ours.pop().kill()  # psutil makes sure that the id has not been reused
    shutil.rmtree(scratch, ignore_errors=True)
