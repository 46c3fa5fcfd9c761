"""`hydra/sweeper=optuna`: searches for the settings with the best validation score."""
