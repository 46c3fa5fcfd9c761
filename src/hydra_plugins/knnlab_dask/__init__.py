"""`hydra/launcher=dask`. On every run, Hydra imports the modules not named with a leading _."""
