"""Say where the model is wrong, and which labels may be, from its validation predictions."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from knnlab.errors import UserError
from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="EXPERIMENT [OVERRIDE]",
        help="default: the first in params.yaml; then overrides, as given to `knnlab run`",
    )
    parser.add_argument("--by", metavar="COLUMN", help="the errors for each value of this column")
    parser.add_argument(
        "--suspects", type=int, metavar="N", help="the N rows whose label is most likely wrong"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a .csv or .parquet file for the suspects, the table of --by, or else all the rows",
    )


def run(arguments: Namespace) -> None:
    overrides = [word for word in arguments.words if "=" in word or word.startswith("~")]
    names = [word for word in arguments.words if word not in overrides]
    if len(names) > 1:
        raise UserError(f"Name one experiment, not {len(names)}. A column goes after --by.")
    if arguments.suspects is not None and arguments.suspects < 1:
        raise UserError("--suspects must be 1 or more.")
    project = Project.find()

    from knnlab.commands.errors import ErrorsRequest, errors

    experiment = names[0] if names else None
    errors(
        ErrorsRequest(experiment, overrides, arguments.by, arguments.suspects, arguments.output),
        project,
    )
