"""Answers for new rows, the same through the command line, the Python API and a served model."""
