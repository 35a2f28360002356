"""Rebuild a search's report: `python -m pipeline.report DIR`."""

import os
import tempfile
from pathlib import Path

from pydantic import Field

from pipeline.terminal.command import exit_statuses, parse
from vit.params import Settings


class Options(Settings):
    """Rebuild report.html of a finished, running or interrupted search, from its folder alone."""

    search: Path = Field(title="DIR", description="A search's folder.")


def report(options: Options) -> Path:
    """Takes no lock and writes only the page, whose path it returns."""
    from pipeline.analysis.report import write_report  # late: --help answers at once
    from pipeline.record.opening import open_record

    record = open_record(options.search)
    file = record.folder.shown / record.folder.report.name
    if not os.access(record.folder.path, os.W_OK):
        file = Path(tempfile.mkdtemp(prefix="vit-search-"), file.name)
    summary = record.summary()  # first, so that the journal has every trial that it names
    write_report(record, record.trials(), summary, file.expanduser())
    return file


if __name__ == "__main__":
    with exit_statuses():
        print(report(parse(Options, "report")))
