"""An experiment of params.yaml as DVC builds it: its config, its stages' keys and its result.

`configure`, `track` and `knnlab scores` use this without running a stage.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from knnlab.config.identity import (
    StageInputs,
    data_file,
    data_hash,
    digest,
    find_test_file,
    package_code,
    stage_inputs,
    stage_keys,
)
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml, to_yaml
from knnlab.errors import UserError
from knnlab.evaluation.result import METRICS_FILE, Result
from knnlab.project import Project
from knnlab.runner.outputs import RESULT, Outputs
from knnlab.runner.skip_record import SkipRecord


def current_config(project: Project, experiment: str) -> Config:
    """The experiment's config as the workspace has it now, composed only if that may be new."""
    if known := SkipRecord.of_config(project, experiment).recall():
        return validate(known[-1])
    from knnlab.config.compose import compose
    from knnlab.config.overrides import quote

    return compose(project, [f"experiment={quote(experiment)}"])


def _with_checksum(content: bytes) -> bytes:
    return b"# crc32 %d\n%b" % (zlib.crc32(content), content)


def _out_of_date(experiment: str) -> UserError:
    return UserError(
        f"The outputs of experiment {experiment} are missing, damaged or out of date with the "
        "workspace's settings, code or data. Run `dvc repro`."
    )


@dataclass(frozen=True)
class DvcExperiment:
    project: Project
    config: Config
    inputs: StageInputs
    sha256: str  # of the data file

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.project, self.config.experiment)

    @property
    def folder(self) -> Path:
        return self.project.stage_outputs(self.config.experiment)

    @classmethod
    def current(cls, project: Project, experiment: str) -> Self:
        """Compose the config and hash the code and data as they are in the workspace now."""
        config = current_config(project, experiment)
        project.make_importable()
        return cls(project, config, stage_inputs(project, config), data_hash(project, config))

    @classmethod
    def open(cls, project: Project, experiment: str) -> Self:
        """Load the config and hashes that the `configure` stage wrote."""
        path = project.stage_outputs(experiment) / "config.yaml"
        text = path.read_bytes() if path.exists() else b""
        if text != _with_checksum(text.partition(b"\n")[2]):
            raise _out_of_date(experiment)
        sections = from_written_yaml(text)
        config = validate(sections.pop("config"))
        watched = {name: section.pop("watch", "") for name, section in sections.items()}
        return cls(project, config, sections, watched["prepare"])

    def config_files(self) -> dict[str, str]:
        """The text of the file that `open` reads, and of the one that DVC watches, by name."""
        # The data's hash is watched because DVC misses an edit that keeps a file's size and time.
        # The plotting code is watched because it is in no key, yet must redraw the plots.
        plots = package_code("plots")
        watched = {"prepare": self.sha256, "featurize": plots, "evaluate": plots}
        sections = {name: own | {"watch": watched.get(name)} for name, own in self.inputs.items()}
        content = to_yaml(sections | {"config": self.config.as_dict()})
        # DVC parses what it watches once per stage and copies it into dvc.lock, both slowly.
        hashes = json.dumps({name: digest(own) for name, own in sections.items()})
        return {"config.yaml": _with_checksum(content.encode()).decode(), "watched.json": hashes}

    def data_hashes(self) -> dict[Path, str]:
        """The hashes that the keys hold of the data file and the test file, by path."""
        hashes = {data_file(self.project, self.config): self.sha256}
        test = find_test_file(self.project, self.config)
        return hashes | ({test: self.inputs["prepare"]["test"]} if test else {})

    def result(self) -> Result:
        """Return the stored result, or raise if it is damaged or out of date."""
        if self.outputs.is_intact(RESULT) and self.outputs.is_intact(METRICS_FILE):
            result = Result.read(self.outputs.path(RESULT))
            if result.info.fingerprint == stage_keys(self.inputs, self.sha256)["evaluate"]:
                return result
        raise _out_of_date(self.config.experiment)
