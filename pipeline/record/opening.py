"""Opens a search's folder, in whichever format a release wrote it."""

from pathlib import Path

import yaml

from pipeline.record.folder import Folder
from pipeline.record.plan import FORMAT, Plan
from pipeline.record.record import Record
from pipeline.record.upgrade import Format1Record
from vit.errors import InputError


def open_record(path: Path) -> Record:
    folder = Folder(path)
    if not folder.settings.exists():
        raise InputError(f"{folder.shown} is not a search's folder: it has no settings.yaml.")
    try:
        written = yaml.safe_load(folder.settings.read_bytes())
        if written["format"] == FORMAT:
            return Record(folder, Plan.model_validate(written))
        if written["format"] == 1:
            return Format1Record(folder, written)
    except InputError:
        raise
    except yaml.YAMLError, ValueError, KeyError, TypeError:
        raise InputError(
            f"{folder.settings} is damaged, or is not a search's. Restore it, or use another "
            "folder."
        ) from None
    raise InputError(
        f"{folder.shown} has format {written['format']}, and this release reads up to format "
        f"{FORMAT}. Upgrade vit-search."
    )


def record_to_resume(folder: Folder) -> Record | None:
    """None if a new search may begin here."""
    if folder.settings.exists():
        return open_record(folder.shown)
    folder.require_unused()
    return None
