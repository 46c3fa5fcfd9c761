"""Move DVC's truncated lock files into .knnlab/, after DVC was killed or the disk filled up."""

from argparse import ArgumentParser, Namespace

from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    from knnlab.runner.dvc_cache import mend

    project = Project.find()
    for path in mend(project):
        print(f"Moved {path.relative_to(project.root)}, which was truncated, into .knnlab/.")
