"""Columns of the kind `text`: their terms, and the few numbers that stand for a text in a model."""
