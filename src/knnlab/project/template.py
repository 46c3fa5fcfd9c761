"""The options in knnlab's own conf/, which serve a project that has no file of that name."""

from pathlib import Path, PurePath

PACKAGE = Path(__file__).parents[1]
# A wheel carries the repository's own files; an editable install runs from the repository.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
EXAMPLES_ONLY = ("experiment/*", "*/dating.yaml", "*/checkins.yaml")
_GROUPS = ("features", "split", "scaler", "model")


def is_shipped(option: str) -> bool:
    """Whether every project has this option.

    >>> is_shipped("model/svm"), is_shipped("features/checkins"), is_shipped("data/table")
    (True, False, False)
    """
    file = PurePath(f"{option.removesuffix('.yaml')}.yaml")
    is_general = str(file.parent) in _GROUPS and not any(map(file.match, EXAMPLES_ONLY))
    return is_general and (TEMPLATE / "conf" / file).is_file()
