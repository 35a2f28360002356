"""Which MLflow store is meant, and how to speak of it. Imports no MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

SQLITE, DEFAULT_FILE = "sqlite:///", "mlflow.db"
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def sqlite_uri(file: Path) -> str:
    return SQLITE + quote(str(file.absolute()))


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith(SQLITE):
        return None
    return Path(unquote(uri.removeprefix(SQLITE).partition("?")[0]))


def is_database(uri: str) -> bool:
    """Whether it is used directly, with no server to keep its artifacts."""
    return uri.startswith(tuple(name + mark for name in DATABASES for mark in ":+"))


def default_uri() -> str:
    return sqlite_uri(Path(DEFAULT_FILE))


def chosen_uri(flag: str | None) -> str:
    """It holds from any working directory."""
    uri = flag or os.environ.get("MLFLOW_TRACKING_URI") or default_uri()
    if (file := sqlite_file(uri)) and not file.is_absolute():
        return sqlite_uri(file) + "".join(uri.partition("?")[1:])
    return uri


def chosen_experiment(flag: str | None) -> str | None:
    return flag or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None


def without_credentials(text: str) -> str:
    """Hides the user, password and secret query values of every URI in `text`."""
    text = re.sub(r"(?<=://)[^\s/][^\s]*@", "***@", text)
    return re.sub(
        r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig\w*)=)[^\s&;']+", r"\1***", text
    )
