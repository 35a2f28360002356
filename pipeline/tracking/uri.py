"""Which MLflow store is meant, and how to speak of it. Imports no MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import quote

# Read when MLflow is imported or called. Its own retries would wait four minutes for a dead server.
MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
}


def quieten_mlflow() -> None:
    """Call this before importing it. A user's own settings stand."""
    os.environ.update(MLFLOW_ENVIRONMENT | dict(os.environ))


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
