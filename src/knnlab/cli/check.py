"""Compare a file's columns with a model's training rows, and score it if it has the label.

Exits with 1 and names the cause if a column has changed, or the labels do not fit the model.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from knnlab.errors import UserError
from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="any that `knnlab predict` takes")
    parser.add_argument("file", type=Path, metavar="FILE", help="rows in the training file's form")
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="as for `knnlab predict`")


def run(arguments: Namespace) -> None:
    if not (arguments.file.is_file() or arguments.file.is_dir()):
        raise UserError(f"{arguments.file} is not a file. Check the path.")

    from knnlab.commands.predict.command import PredictRequest, check
    from knnlab.config.local_settings import PredictOptions

    project = Project.around(Path.cwd())
    options = PredictOptions.from_overrides(arguments.overrides, project)
    print(check(PredictRequest(arguments.model, arguments.file, options), project))
