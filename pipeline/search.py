"""Run, resume or extend a search: `python -m pipeline.search`, or `search(Options(...))`."""

import time
from typing import TYPE_CHECKING

from pipeline.options import Options
from pipeline.terminal.command import exit_statuses, parse

if TYPE_CHECKING:
    from pipeline.record.summary import Summary

__all__ = ["Options", "search"]


def search(options: Options) -> "Summary | None":
    """What `summary.json` holds, or None after a dry run.

    Raises `InputError`, `SearchFailed` or `Interrupted`.
    """
    launched = time.monotonic()
    from pipeline.driver import drive  # late: --help and bad flags answer at once
    from search_spaces import read_space

    return drive(options, read_space(options.space), launched)


if __name__ == "__main__":
    with exit_statuses(resumes="search"):
        search(parse(Options, "search"))
