"""The ways in which a command ends early, besides `InputError`."""

import signal


class SearchFailed(RuntimeError):
    """Exit status 1. The message names the cause."""


class Interrupted(KeyboardInterrupt):
    """A signal asked us to stop. All is saved, and the same call resumes."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.status = 130 if signal_number == signal.SIGINT else 143
