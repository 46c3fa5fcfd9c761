"""The tests that `knnlab new` writes into a project import `Project` from here."""

from knnlab.project import Project

__all__ = ["Project"]
