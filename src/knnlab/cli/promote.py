"""Register a run's model in MLflow under the alias `champion`, unless it is worse."""

from argparse import ArgumentParser, Namespace

from knnlab.errors import UserError
from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run",
        nargs="?",
        metavar="RUN",
        help="a run's id or its start, or an experiment of params.yaml",
    )
    parser.add_argument("--force", action="store_true", help="do not compare with the champion")
    parser.add_argument(
        "--previous",
        action="store_true",
        help="go back to the previous champion; if several experiments have one, name one as RUN",
    )


def run(arguments: Namespace) -> None:
    if not (arguments.run or arguments.previous):
        raise UserError("Give the RUN to promote, or --previous to go back.")
    project = Project.find()

    from knnlab.commands.promote.champion import go_back, promote
    from knnlab.tracking.location import Location
    from knnlab.tracking.registry import serve_command
    from knnlab.tracking.store import open_store

    location, action = Location.of(project.root), go_back if arguments.previous else promote
    with open_store(location) as store:
        champion, summary = action(project, store, arguments.run, force=arguments.force)
    print(summary)
    print(f"\nTo predict:\n  knnlab predict {champion.uri} FILE")
    print(f"To serve:\n  {serve_command(location, champion)}")
