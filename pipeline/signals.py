"""Ctrl-C, SIGTERM and SIGUSR1 stop a search in good order. A second one ends it at once."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from pipeline.errors import Interrupted

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Signals:
    def __init__(self) -> None:
        self.received: Interrupted | None = None
        self._deferring = False
        self._can_listen = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> "Signals":
        self._before = {number: signal.getsignal(number) for number in STOPPING}
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items() if self._can_listen else ():
            signal.signal(number, handler or signal.SIG_DFL)

    def listen(self) -> None:
        """Ray and Tune each put in their own handlers, so call this again after them."""
        for number in STOPPING if self._can_listen else ():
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
            os._exit(self.received.status)
        if not self.received:
            self.received = Interrupted(number)
            if not self._deferring:
                raise self.received
