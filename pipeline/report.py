"""Rebuild a search's report: `python -m pipeline.report DIR`."""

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
    from pipeline.record.folder import Folder
    from pipeline.record.journal import Journal

    folder = Folder(options.search)
    # The summary is read first, so that the journal has every trial that it names.
    plan, summary = folder.open_plan(), folder.read_summary()
    trials = Journal(folder.journal).trials() if folder.journal.exists() else []
    write_report(folder, plan, trials, summary)
    return folder.shown / folder.report.name


if __name__ == "__main__":
    with exit_statuses():
        print(report(parse(Options, "report")))
