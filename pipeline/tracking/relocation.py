"""MLflow records where artifacts lie by absolute paths, and has no call that changes them."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import sqlalchemy as sql
from mlflow.entities import Experiment
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from pipeline.uris import sqlite_file
from vit.data.outputs import ARTIFACTS_FOLDER

PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def local_path(location: str) -> Path | None:
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    return Path(location) if location.startswith("/") else None


def follow_move(uri: str, experiment: Experiment, home: Path, only_if_there: bool = False) -> None:
    """Point the experiment at `home/mlruns`, if what held its artifacts is now `home`."""
    old = local_path(experiment.artifact_location)
    if not old or old.parent.name != ARTIFACTS_FOLDER:
        return
    new = home / ARTIFACTS_FOLDER / old.name
    # A copy of a file is a store of its own. A database still serves the original.
    came_along = new.exists() and (sqlite_file(uri) or not old.exists())
    is_lost = not old.parent.parent.exists() and not only_if_there
    if new != old and (came_along or is_lost):
        _replace_prefix(uri, experiment.artifact_location, new.as_uri())
        _artifact_repos_cache.clear()  # this process may have written to the old place


def _replace_prefix(uri: str, old: str, new: str) -> None:
    with sql.create_engine(uri, poolclass=sql.NullPool).begin() as database:
        for table, name in PATH_COLUMNS:
            column = sql.column(name, sql.String)
            is_under = (column == old) | column.startswith(f"{old}/", autoescape=True)
            rest = sql.func.substring(column, len(old) + 1, sql.func.char_length(column))
            update = sql.table(table, column).update().where(is_under)
            database.execute(update.values({name: sql.literal(new) + rest}))
