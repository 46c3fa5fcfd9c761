"""The options in knnlab's own conf/, which serve a project that has no file of that name."""

from pathlib import Path, PurePath

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType

from knnlab.config.code import PACKAGE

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


class _ShippedOptions(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "knnlab"

    def is_config(self, config_path: str) -> bool:
        return is_shipped(config_path)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = super().list(config_path, results_filter)
        return [name for name in names if is_shipped(f"{config_path}/{name}")]


def search_path(conf: Path) -> ConfigSearchPath:
    """Hydra's search path: the project's `conf`, then the shipped options."""
    path = create_config_search_path(str(conf))
    SourcesRegistry.instance().register(_ShippedOptions)
    path.append("knnlab", f"knnlab://{TEMPLATE / 'conf'}", SearchPathQuery(provider="main"))
    return path
