"""Ends a private Ray when its driver is gone, however that happened, and removes its files.

After a `kill -9`, Ray's agents would live on for a minute. This script waits for its standard
input to close. The processes that the driver started carry its random mark in their environment.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

MARK = "VIT_SEARCH_OWNER"


def end_marked(mark: str) -> int:
    ended = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
                ended += 1
    return ended


if __name__ == "__main__":
    mark, scratch = sys.argv[1:]
    sys.stdin.read()
    for _ in range(20):  # again, for any that a dying process had just started
        if not end_marked(mark):
            break
    shutil.rmtree(scratch, ignore_errors=True)
