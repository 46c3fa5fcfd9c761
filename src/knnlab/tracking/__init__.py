"""The only package that imports MLflow."""

import os
import warnings

# MLflow reads these when it is imported, so they are set before any module of this package runs.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
for _name, _value in {
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs a traceback for errors that it also raises
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults retry a dead server for minutes. One retry covers a dropped connection.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "8",
    "PGCONNECT_TIMEOUT": "5",
}.items():
    os.environ.setdefault(_name, _value)
# In a notebook, importing MLflow asks for widgets for progress bars that knnlab never shows.
warnings.filterwarnings("ignore", "IProgress not found")
