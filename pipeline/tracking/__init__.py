"""Mirrors the journal into MLflow."""

import os

# MLflow reads these as it is imported, which only this package does. A user's own settings stand.
MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs a traceback for errors that it also raises
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # its own would wait four minutes for a dead server
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
os.environ.update(MLFLOW_ENVIRONMENT | dict(os.environ))
