"""The only package that imports MLflow."""

import os
import sys
import warnings

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

# MLflow reads these when it is imported, so they are set before any module of this package runs.
# A program that has already imported MLflow, say to load a logged model, keeps its own settings.
if "mlflow" not in sys.modules:
    os.environ.update(NO_TELEMETRY)
    # MLflow logs a traceback for errors that it also raises, and knnlab reports those itself.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    # In a notebook, importing MLflow asks for widgets for progress bars that knnlab never shows.
    warnings.filterwarnings("ignore", "IProgress not found")
