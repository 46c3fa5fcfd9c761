"""What each DVC stage writes, with checksums: DVC restores cached files unchecked."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from knnlab.data.checksums import checksums, files_in
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.runner.dvc_cache import corrupt_sources
from knnlab.runner.steps import STEPS

# As in dvc.yaml: each step's value, and what only the DVC runner writes beside it.
_EXTRAS = {
    "featurize": ("plots/data",),
    "train": ("model",),
    "evaluate": ("metrics.json", "plots/model"),
}
OUTPUTS = {name: (step.file, *_EXTRAS.get(name, ())) for name, step in STEPS.items()}
_PUBLISHED = ("metrics.json", "plots/data", "plots/model")  # these lie in results/NAME
_STAGE_OF = {name: stage for stage, names in OUTPUTS.items() for name in names}


class _Checksums(NamedTuple):
    seconds: float
    crc32: dict[str, dict[str, int]]  # by output, then by file


@dataclass(frozen=True)
class Outputs:
    project: Project
    experiment: str

    def path(self, name: str) -> Path:
        place = self.project.results if name in _PUBLISHED else self.project.stage_outputs
        return place(self.experiment) / name

    def of(self, stage: str) -> list[Path]:
        return [*map(self.path, OUTPUTS[stage]), self.checksum_file(stage)]

    def clear(self, stage: str) -> None:
        for path in self.of(stage):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def write_checksums(self, stage: str, seconds: float) -> None:
        paths = {name: self.path(name) for name in OUTPUTS[stage]}
        sums = {name: checksums(path, files_in([path])) for name, path in paths.items()}
        file = self.checksum_file(stage)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(_Checksums(seconds, sums)._asdict()), encoding="utf-8")

    def seconds(self) -> dict[str, float]:
        stored = {stage: self._stored(stage) for stage in OUTPUTS}
        return {stage: sums.seconds for stage, sums in stored.items() if sums}

    def is_intact(self, name: str) -> bool:
        """Whether the output is as its stage wrote it. Files added to a folder do not count."""
        sums, path = self._stored(_STAGE_OF[name]), self.path(name)
        if sums is None or name not in sums.crc32:
            return False
        files = [path / file for file in sums.crc32[name]]
        return all(map(Path.is_file, files)) and checksums(path, files) == sums.crc32[name]

    def is_damaged(self, name: str) -> bool:
        """Whether the output has stored checksums, and differs from them."""
        return self._stored(_STAGE_OF[name]) is not None and not self.is_intact(name)

    def check(self, *names: str) -> None:
        """Raise unless the outputs are whole. Damage that DVC would restore again is deleted."""
        for name in (name for name in names if not self.is_intact(name)):
            stage, shown = _STAGE_OF[name], self.path(name).relative_to(self.project.root)
            entries = corrupt_sources(self.project, files_in(self.of(stage)))
            if not entries:
                raise UserError(
                    f"{shown} is not as {stage}@{self.experiment} wrote it. Run `dvc repro`, with "
                    "--force if DVC sees no change."
                )
            for entry in entries:
                entry.unlink()
            self.clear(stage)
            raise UserError(
                f"DVC's cache held a damaged output of {stage}@{self.experiment}, which is now "
                "deleted. Run `dvc repro` to compute it again."
            )

    def checksum_file(self, stage: str) -> Path:
        return self.path(f"seconds/{stage}.json")

    def _stored(self, stage: str) -> _Checksums | None:
        try:
            return _Checksums(**json.loads(self.checksum_file(stage).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
