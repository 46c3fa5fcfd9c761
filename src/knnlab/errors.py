"""The error that the command line shows as one message, without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "PGPASSWORD")


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that points from a wrong word to the valid ones.

    >>> suggest("minmx", ["minmax", "none"])
    "Did you mean 'minmax'? Choose from: minmax, none."
    """
    known = sorted(choices)
    close = get_close_matches(word, known, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(known[:40])}{', …' if len(known) > 40 else ''}."


def hide_secrets(text: str) -> str:
    """Blank the credentials of every address in `text`.

    >>> hide_secrets("no reply from https://ann:s3cret@example.org/x?token=abc")
    'no reply from https://***@example.org/x?token=***'
    """
    text = re.sub(r"://[^/\s]*@", "://***@", text)
    return re.sub(r"(?i)([?&][\w-]*(?:password|token|secret|key)=)[^&\s]*", r"\1***", text)
