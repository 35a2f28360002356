"""Which store holds a search, wherever it is asked from and wherever it has moved."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pipeline.record.record import Record
from pipeline.uris import (
    DEFAULT_FILE,
    chosen_uri,
    sqlite_file,
    sqlite_uri,
    without_credentials,
)
from vit.errors import InputError


def store_of(record: Record) -> str:
    """If it cannot be found, the usual store, which also knows the credentials that we hid."""
    folder, locations, usual = record.folder, record.locations(), chosen_uri(None)
    file = sqlite_file(locations.store)
    if locations.store and not file:
        if locations.store == without_credentials(usual):
            return usual
        if "***" in locations.store:
            raise InputError(
                f"{locations.store} needs credentials. Give them in MLFLOW_TRACKING_URI."
            )
        return locations.store
    files = locations.candidates(file, folder.path) if file else []
    files += [above / DEFAULT_FILE for above in folder.path.parents]
    return next((sqlite_uri(each) for each in files if _holds(each, record.plan.id)), usual)


def _holds(file: Path, search_id: str) -> bool:
    query = "SELECT 1 FROM experiment_tags WHERE value = ?1 OR key LIKE '%.' || ?1"
    read_only = f"{file.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(read_only, uri=True)) as database:
        return database.execute(query, [search_id]).fetchone() is not None
    return False
