"""Work that libraries do on import, and that a short process can leave out.

These change the libraries for the whole process, so they are for the command line alone.
"""

import sys
from functools import cache


def skip_matplotlib_help() -> None:
    """A third of matplotlib's import goes to tables for docstrings, which no stage shows."""
    import matplotlib.artist

    vars(matplotlib.artist)["kwdoc"] = lambda artist: ""


def lighten_mlflow() -> None:
    """MLflow builds hundreds of validators that logging never uses, and seeks plugins often."""
    if "mlflow" in sys.modules:
        return
    from importlib import metadata

    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    installed = cache(metadata.entry_points)
    vars(metadata)["entry_points"] = lambda **wanted: installed().select(**wanted)
