"""A fitted model: encoding, scaling and a classifier, and its files."""
