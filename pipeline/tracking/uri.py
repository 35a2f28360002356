"""Which MLflow store is meant, and how to speak of it. Imports no MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import quote


def default_uri() -> str:
    return f"sqlite:///{quote(str(Path('mlflow.db').absolute()))}"


def chosen_uri(flag: str | None) -> str:
    return flag or os.environ.get("MLFLOW_TRACKING_URI") or default_uri()


def without_credentials(text: str) -> str:
    """Hides the user, password and secret query values of every URI in `text`."""
    text = re.sub(r"(?<=://)[^\s/][^\s]*@", "***@", text)
    return re.sub(
        r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig\w*)=)[^\s&;']+", r"\1***", text
    )
