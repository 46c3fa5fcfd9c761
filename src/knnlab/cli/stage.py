"""Run one stage of dvc.yaml."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import knnlab
from knnlab.errors import UserError
from knnlab.project import Project

_STAGES = ("configure", "prepare", "featurize", "split", "train", "evaluate", "track")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("stage", choices=_STAGES)
    parser.add_argument("experiment", nargs="?", help="a section of params.yaml; not for track")


def run(arguments: Namespace) -> None:
    project = Project.find()
    _use_code_of(project)
    if arguments.stage == "track":
        from knnlab.commands.track import track

        track(project)
        return
    if arguments.experiment is None:
        raise UserError(f"Name an experiment: knnlab stage {arguments.stage} NAME.")
    if arguments.stage == "configure":
        from knnlab.runner.configure import configure

        configure(project, arguments.experiment)
    else:
        from knnlab.runner.dvc_experiment import DvcExperiment
        from knnlab.runner.dvc_stage import DvcStage

        DvcStage(DvcExperiment.open(project, arguments.experiment), arguments.stage).run()


def _use_code_of(project: Project) -> None:
    """Start again with the project's own knnlab, if it has one that differs from this one.

    A queued DVC experiment runs in a copy, but an editable install imports the workspace's code.
    """
    running, own = Path(knnlab.__file__).parent, project.src / "knnlab"
    if not (own / "__init__.py").exists() or own.samefile(running):
        return
    if _sources(own) != _sources(running):
        path = os.pathsep.join(filter(None, [str(project.src), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-P", "-m", "knnlab", *sys.argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": path})


def _sources(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}
