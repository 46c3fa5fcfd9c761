"""What each DVC stage writes, sealed with checksums: DVC restores cached files unchecked."""

import shutil
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from knnlab.config.project import Project
from knnlab.errors import UserError
from knnlab.runner.dvc_cache import corrupt_sources

# As in dvc.yaml. _PUBLISHED lie in results/NAME, and the rest in data/stages/NAME.
OUTPUTS = {
    "prepare": ("prepared.parquet",),
    "featurize": ("features.parquet", "plots/data"),
    "split": ("split.parquet",),
    "train": ("trained", "model"),
    "evaluate": ("result", "metrics.json", "plots/model"),
}
_PUBLISHED = ("metrics.json", "plots/data", "plots/model")
_STAGE_OF = {name: stage for stage, names in OUTPUTS.items() for name in names}
_BLOCK_BYTES = 2**20


class _Seal(BaseModel):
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
        return [*map(self.path, OUTPUTS[stage]), self._seal_file(stage)]

    def clear(self, stage: str) -> None:
        for path in self.of(stage):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def seal(self, stage: str, seconds: float) -> None:
        sums = {name: _checksums(self.path(name), self._files(name)) for name in OUTPUTS[stage]}
        file = self._seal_file(stage)
        file.parent.mkdir(exist_ok=True)
        file.write_text(_Seal(seconds=seconds, crc32=sums).model_dump_json(), encoding="utf-8")

    def seconds(self) -> dict[str, float]:
        seals = {stage: self._seal(stage) for stage in OUTPUTS}
        return {stage: seal.seconds for stage, seal in seals.items() if seal}

    def is_whole(self, name: str) -> bool:
        """Whether the output is as its stage wrote it. Files added to a folder do not count."""
        seal, path = self._seal(_STAGE_OF[name]), self.path(name)
        if seal is None or name not in seal.crc32:
            return False
        files = [path / file for file in seal.crc32[name]]
        return all(map(Path.is_file, files)) and _checksums(path, files) == seal.crc32[name]

    def is_damaged(self, name: str) -> bool:
        """Whether the output has a seal, and breaks it."""
        return self._seal(_STAGE_OF[name]) is not None and not self.is_whole(name)

    def check(self, *names: str) -> None:
        """Raise unless the outputs are whole. Damage that DVC would restore again is deleted."""
        with ThreadPoolExecutor() as pool:
            found = dict(zip(names, pool.map(self.is_whole, names), strict=True))
        for name in (name for name in names if not found[name]):
            stage, shown = _STAGE_OF[name], self.path(name).relative_to(self.project.root)
            entries = corrupt_sources(self.project, list(_files_in(self.of(stage))))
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

    def _files(self, name: str) -> list[Path]:
        return sorted(_files_in([self.path(name)]))

    def _seal_file(self, stage: str) -> Path:
        return self.path(f"seconds/{stage}.json")

    def _seal(self, stage: str) -> _Seal | None:
        try:
            return _Seal.model_validate_json(self._seal_file(stage).read_bytes())
        except (FileNotFoundError, ValueError):
            return None


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    return (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def _checksums(base: Path, files: list[Path]) -> dict[str, int]:
    with ThreadPoolExecutor() as pool:
        names = (file.relative_to(base).as_posix() for file in files)
        return dict(zip(names, pool.map(_crc32, files), strict=True))


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
