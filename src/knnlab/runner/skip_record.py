"""Lets the stages `configure` and `track`, which DVC always runs, skip work that is still valid.

Without it an idle `dvc repro` would load Hydra and MLflow, so this module imports no large library.
A record is safe to delete, and is ignored whenever there is any doubt.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from knnlab.config.identity import digest, file_hash, loaded_files, project_code
from knnlab.project import PACKAGE, Project
from knnlab.project.outside_files import changed_files

# With an interpolation, or configs from elsewhere, equal files may give another config.
_REACHES_OUT = re.compile(rb"\$\{|searchpath|^\s*- .*\.\./", re.MULTILINE)
_JOB_FOLDER = re.compile(rb"dir: \$\{hydra\.runtime\.project_root\}/\w+(/\$\{now:[^${}]*\})+")
_FINDS_DVC_CONFIG = re.compile(r"HOME|XDG_CONFIG_\w+|DVC_\w+_CONFIG_DIR")


class SkipRecord:
    """A value that holds while the settings, code, libraries and some given files stay the same.

    Make it before the work that gives the value, so that an edit during that work is noticed.
    With an `experiment`, the other sections of params.yaml do not count.
    """

    def __init__(self, project: Project, name: str, experiment: str | None = None) -> None:
        self._file = project.scratch / "skip_records" / f"{name}.json"
        self._state_now = partial(_state, project, experiment)
        self._state = self._state_now()

    @classmethod
    def of_config(cls, project: Project, experiment: str) -> Self:
        """The record of `configure`, whose value ends with the experiment's config."""
        return cls(project, f"configure-{experiment}", experiment)

    def recall(self) -> Any:
        """Return the value, or None if there is none or anything that it rests on has changed."""
        with suppress(OSError, ValueError, TypeError):
            checksum, hashes, value = json.loads(self._file.read_bytes())
            if checksum == digest([self._state, hashes, value]) and all(
                content_hash(Path(path)) == known for path, known in hashes.items()
            ):
                return value
        return None

    def keep(self, value: Any, files: Mapping[Path, str | None]) -> None:
        """Store a JSON value, with the `content_hash` of the files that it was made from."""
        if self._state and self._state == self._state_now():
            hashes = {str(path): known for path, known in files.items()}
            checksum = digest([self._state, hashes, value])
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(json.dumps([checksum, hashes, value]))


def content_hash(path: Path) -> str | None:
    return file_hash(path) if path.exists() else None


def _state(project: Project, experiment: str | None) -> str | None:
    """Hash all that a config and its keys depend on, except the data. None if that is unknown."""
    files = [project.params]
    for conf in {project.conf, PACKAGE.parents[1] / "conf"}:  # an editable install ships the latter
        for folder, _, names in os.walk(conf, followlinks=True):
            files += [Path(folder, name) for name in names if name.endswith((".yaml", ".yml"))]
    try:
        texts = {str(file): file.read_bytes() for file in files}
        if experiment:
            own = _own_part(texts[str(project.params)], experiment)
            file = texts.get(str(project.conf / "experiment" / f"{experiment}.yaml"), b"")
            if b"file_from" not in own + file:  # which reads another section
                texts[str(project.params)] = own
        if any(_REACHES_OUT.search(_JOB_FOLDER.sub(b"", text)) for text in texts.values()):
            return None
        settings = {name: text.hex() for name, text in texts.items()}
        variables = {k: v for k, v in os.environ.items() if _FINDS_DVC_CONFIG.fullmatch(k)}
        code = [loaded_files(), project_code(project), _libraries(project), sys.version]
        read = changed_files(project.src, file_hash)
    except OSError:
        return None
    return digest([settings, variables, code, read])


def _own_part(params: bytes, experiment: str) -> bytes:
    """The keys of params.yaml and the experiment's section; the whole file if it is malformed."""
    from ruamel.yaml import YAML, YAMLError

    with suppress(YAMLError, LookupError, TypeError, ValueError):
        content = YAML(typ="safe").load(params)
        sections = content["experiments"]
        return repr([list(content), list(sections), sections[experiment]]).encode()
    return params


def _libraries(project: Project) -> list[tuple[str, int]]:
    """Each installed distribution's metadata file, and when it last changed."""
    folders = (Path(folder) for folder in sys.path if folder != str(project.src))
    return [
        (str(file), file.stat().st_ctime_ns)
        for folder in folders
        for pattern in ("*.dist-info/METADATA", "*.egg-info/PKG-INFO")
        for file in sorted(folder.glob(pattern))
    ]
