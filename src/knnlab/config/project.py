"""Where a project keeps things."""

import sys
from dataclasses import dataclass
from pathlib import Path

from knnlab.errors import UserError


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Project | None":
        """Return the project that holds `folder`, if there is one."""
        for root in (folder, *folder.parents):
            if (root / "params.yaml").is_file() and (root / "conf").is_dir():
                return cls(root)
        return None

    @classmethod
    def find(cls) -> "Project":
        project = cls.around(Path.cwd())
        if project is None:
            raise UserError(
                f"{Path.cwd()} is not inside a knnlab project (a folder with params.yaml and "
                "conf/). Change into one, or make one with `knnlab new`."
            )
        return project

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def src(self) -> Path:
        return self.root / "src"

    @property
    def scratch(self) -> Path:
        """Caches and locks; safe to delete."""
        return self.root / ".knnlab"

    def stage_outputs(self, experiment: str) -> Path:
        return self.root / "data" / "stages" / experiment

    def results(self, experiment: str) -> Path:
        return self.root / "results" / experiment

    def is_sample(self, data_path: str) -> bool:
        """Whether the file is one of the shipped, simulated ones."""
        return (
            (self.root / data_path)
            .resolve()
            .is_relative_to((self.root / "data" / "samples").resolve())
        )

    def make_importable(self) -> None:
        """Let the config name the project's own feature steps and classifiers."""
        if self.src.is_dir() and str(self.src) not in sys.path:
            sys.path.insert(0, str(self.src))
