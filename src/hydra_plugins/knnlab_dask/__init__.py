"""`hydra/launcher=dask`. Hydra imports its modules on every run, except those named `_*`."""
