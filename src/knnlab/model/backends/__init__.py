"""The kinds of model. Each module here adds its row to `BACKENDS`.

The schema reads the table, so these modules import pandas, scikit-learn and numba on use only.
"""

from importlib import import_module
from pkgutil import iter_modules

from knnlab.model.backends.base import BACKENDS, Backend, ModelConfig

__all__ = ["BACKENDS", "Backend", "ModelConfig"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
