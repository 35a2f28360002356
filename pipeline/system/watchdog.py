"""Ends the processes that a command started once it is gone, however that happened.

After a `kill -9`, Ray's agents would live on for a minute, and MLflow's server for good. Run as a
script, this waits for its standard input to close, and then ends all that carry a random mark in
their environment.
"""

import secrets
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "VIT_SEARCH_OWNER"
STARTING_SECONDS = 30
LONGEST_TEMP_PATH = 28  # Ray's sockets lie under it, and their paths must fit in 107 bytes


@contextmanager
def guarded_scratch() -> Iterator[tuple[str, str]]:
    """A short-named folder, and a mark for processes. Both go when we do, however we end."""
    parent = tempfile.gettempdir()
    scratch = tempfile.mkdtemp(
        prefix="v", dir=parent if len(parent) <= LONGEST_TEMP_PATH else "/tmp"
    )
    mark = secrets.token_hex(16)
    shielded = ["sh", "-c", 'trap "" HUP TERM USR1; exec "$@"', "-"]  # a whole job may be signalled
    guard = [*shielded, sys.executable, "-P", __file__, mark, scratch]
    with subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True):
        yield scratch, mark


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
