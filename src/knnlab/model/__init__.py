"""A fitted model: encoding, scaling and an estimator, and its files."""
