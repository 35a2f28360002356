"""Ctrl-C, SIGTERM, SIGUSR1 and SIGHUP stop a search in good order. A second Ctrl-C ends it."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from pipeline.errors import Interrupted

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


class Signals:
    def __init__(self) -> None:
        self.received: Interrupted | None = None
        self._deferring = False
        self._can_listen = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> "Signals":
        self._before = {number: signal.getsignal(number) for number in STOPPING}
        if self._before[signal.SIGHUP] == signal.SIG_IGN:  # as under nohup
            del self._before[signal.SIGHUP]
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items() if self._can_listen else ():
            signal.signal(number, handler or signal.SIG_DFL)

    def listen(self) -> None:
        """Ray and Tune each put in their own handlers, so call this again after them."""
        for number in self._before if self._can_listen else ():
            signal.signal(number, self._handle)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal only sets `received`. It is raised on the way out."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
            self.listen()
        if self.received:
            raise self.received

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:  # schedulers may repeat the others
            if hasattr(sys, "ps1"):  # a prompt or a notebook, whose variables must live on
                raise self.received
            os._exit(self.received.status)
        if not self.received:
            self.received = Interrupted(number)
            if not self._deferring:
                raise self.received


@contextmanager
def children_outlive_hangups() -> Iterator[None]:
    """A closing terminal signals its whole job, but workers must live to write checkpoints."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})  # children inherit this
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
