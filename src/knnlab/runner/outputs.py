"""What each DVC stage writes, with checksums: DVC restores cached files unchecked."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from knnlab.data.checksums import checksums, files_in
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.runner.dvc_cache import corrupt_sources

TABLE, DATA, SPLIT = "prepared.parquet", "features.parquet", "split.parquet"
TRAINED, RESULT = "trained", "result"
OUTPUTS = {  # as in dvc.yaml
    "prepare": (TABLE,),
    "featurize": (DATA, "plots/data"),
    "split": (SPLIT,),
    "train": (TRAINED, "model"),
    "evaluate": (RESULT, "metrics.json", "plots/model"),
}
_PUBLISHED = ("metrics.json", "plots/data", "plots/model")  # these lie in results/NAME
_STAGE_OF = {name: stage for stage, names in OUTPUTS.items() for name in names}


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

    def write_checksums(self, stage: str) -> None:
        paths = {name: self.path(name) for name in OUTPUTS[stage]}
        sums = {name: checksums(path, files_in([path])) for name, path in paths.items()}
        file = self.checksum_file(stage)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"crc32": sums}), encoding="utf-8")

    def record_seconds(self, stage: str, seconds: float) -> None:
        """Keep a stage's time outside its outputs, where it would change dvc.lock on every run."""
        self._seconds_file.parent.mkdir(parents=True, exist_ok=True)
        self._seconds_file.write_text(json.dumps(self.seconds() | {stage: round(seconds, 3)}))

    def seconds(self) -> dict[str, float]:
        """How long each stage took when it last ran in this workspace."""
        try:
            return json.loads(self._seconds_file.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    @property
    def _seconds_file(self) -> Path:
        return self.project.scratch / "seconds" / f"{self.experiment}.json"

    def is_intact(self, name: str) -> bool:
        """Whether the output is as its stage wrote it. Files added to a folder do not count."""
        sums, path = self._stored(_STAGE_OF[name]), self.path(name)
        if sums is None or name not in sums:
            return False
        files = [path / file for file in sums[name]]
        return all(map(Path.is_file, files)) and checksums(path, files) == sums[name]

    def is_damaged(self, name: str) -> bool:
        """Whether the output has stored checksums, and differs from them."""
        return self._stored(_STAGE_OF[name]) is not None and not self.is_intact(name)

    def check(self, *names: str) -> None:
        """Raise unless the outputs are whole. Damage that DVC would restore again is deleted."""
        name = next((name for name in names if not self.is_intact(name)), None)
        if name is None:
            return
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
        # DVC demands the outputs that dvc.yaml lists, and format 3's lists these under seconds/.
        stages = self.project.root / "dvc.yaml"
        is_format_3 = stages.is_file() and b"/seconds/" in stages.read_bytes()
        return self.path(f"{'seconds' if is_format_3 else 'checksums'}/{stage}.json")

    def _stored(self, stage: str) -> dict[str, dict[str, int]] | None:
        """A stage's checksums, by output and then by file."""
        try:
            return json.loads(self.checksum_file(stage).read_bytes())["crc32"]
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None
