"""Checks that the store can be reached, and explains its errors without showing a credential."""

import os
import re
import sqlite3
from contextlib import suppress
from urllib.parse import unquote

import requests
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from knnlab.errors import SECRET_VARIABLES, UserError, hide_secrets
from knnlab.tracking.location import Location

STORE_FAULTS = (MlflowException, requests.RequestException, SQLAlchemyError, sqlite3.Error)
_PROBE_SECONDS = 5
_AGAIN = "then run the command again; finished work is kept."


class StoreError(UserError):
    """The store cannot be reached, read or written."""


def check_reachable(location: Location) -> None:
    """Refuse a folder as the store, and connect to a server once, so as to fail quickly."""
    if "://" not in location.uri or location.uri.startswith("file:"):
        raise StoreError(
            f"MLFLOW_TRACKING_URI is {location}, a folder, where MLflow no longer keeps runs. "
            "Unset it, or name a server or a sqlite:/// file."
        )
    if location.is_server:
        # A certificate error shows that the server is there, and MLflow may be set to trust it.
        with suppress(requests.exceptions.SSLError):
            requests.get(f"{location.ui()}health", timeout=_PROBE_SECONDS, allow_redirects=False)


def timed_out(error: BaseException) -> bool:
    """Whether a request timed out. MLflow keeps only the text of the original exception."""
    return "timed out" in str(error)


def explain(location: Location, error: Exception) -> str:
    """A message that names the store, the cause of its error and the fix."""
    text = str(_database_error(error) or error) or type(error).__name__
    reason = _without_secrets(text, location).splitlines()[0][:300].rstrip(".")
    fix = "Fix that" if location.database else "Check the server and MLFLOW_TRACKING_URI"
    if location.is_server:
        if _status(error) in (401, 403):
            reason = "it refused the credentials"
            fix = "Set MLFLOW_TRACKING_USERNAME and _PASSWORD, or MLFLOW_TRACKING_TOKEN"
        elif "/logged-models failed with error code 404" in text:
            reason, fix = "it cannot hold models", "Upgrade the server to MLflow 3.0 or later"
        elif timed_out(error):
            reason = "it does not answer, and the request timed out"
            fix = "Check the server (if it is only slow, raise MLFLOW_HTTP_REQUEST_TIMEOUT)"
        elif "SSLError" in text:
            reason = "no secure connection could be made"
            fix = "Check MLFLOW_TRACKING_URI and MLFLOW_TRACKING_SERVER_CERT_PATH"
        elif "error responses" in text:
            reason = "it answers with server errors"
        elif "failed with exception" in text or isinstance(error, requests.ConnectionError):
            reason = "it does not answer"
    return f"The MLflow store at {location} failed: {reason}. {fix}, {_AGAIN}"


def _database_error(error: BaseException | None) -> BaseException | None:
    """The database driver's error, if one is the cause. SQLAlchemy's own adds the SQL and links."""
    if isinstance(error, DBAPIError):
        return error.orig
    return error and _database_error(error.__cause__)


def _status(error: Exception) -> int | None:
    """The HTTP status behind an error of MLflow's, or of `requests` for an artifact."""
    if hasattr(error, "get_http_status_code"):
        return error.get_http_status_code()
    return getattr(getattr(error, "response", None), "status_code", None)


def _without_secrets(text: str, location: Location) -> str:
    """Mask passwords and tokens, which a server may quote in its reply."""
    password = "".join(re.findall(r"://[^:/]*:([^/]*)@", location.uri))
    secrets = {password, unquote(password), *(os.getenv(name, "") for name in SECRET_VARIABLES)}
    for secret in sorted(secrets - {""}, key=len, reverse=True):
        text = text.replace(secret, "***")
    return hide_secrets(text)
