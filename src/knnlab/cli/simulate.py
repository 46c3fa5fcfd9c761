"""Write seeded, simulated data in the format of the dating file or of Kaggle's check-ins."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from knnlab.errors import UserError
from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=["dating", "checkins"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--force", action="store_true", help="write over an existing file")


def run(arguments: Namespace) -> None:
    from knnlab.data.simulate.checkins import write_checkins
    from knnlab.data.simulate.dating import write_dating

    output: Path = arguments.output
    if output.exists() and not arguments.force:
        raise UserError(f"{output} exists. Choose another name, or pass --force to write over it.")
    if arguments.rows < 1 or arguments.seed < 0:
        raise UserError("--rows must be 1 or more, and --seed 0 or more.")
    output.parent.mkdir(parents=True, exist_ok=True)
    write = write_dating if arguments.kind == "dating" else write_checkins
    write(output, arguments.rows, arguments.seed)
    print(f"Wrote {arguments.rows:,} simulated rows to {output}.")
    project = Project.around(Path.cwd())
    if project and not project.is_sample(str(output.absolute())):
        print("Outside data/samples/, runs on it will not be marked as simulated in MLflow.")
