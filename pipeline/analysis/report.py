"""`report.html`: one self-contained page."""

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from vit.files import write_whole


def write_report(folder: Folder, plan: Plan, trials: list[Trial], summary: Summary | None) -> None:
    write_whole(folder.report, b"")
