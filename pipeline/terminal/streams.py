"""Training goes on when nobody reads its output any more: after `| head`, or a closed terminal."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


@contextmanager
def readers_optional() -> Iterator[None]:
    stdout: Any = _Stream(sys.stdout)
    stderr: Any = _Stream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


class _Stream:
    """Turns to the null device once its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._unless_closed():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._unless_closed():
            self._stream.flush()

    @contextmanager
    def _unless_closed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, self._stream.fileno())  # also for the last flush, as Python exits
            os.close(null)
