"""Derived columns, encoding and scaling."""
