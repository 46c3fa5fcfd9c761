"""Register a run's model in MLflow under the alias `champion`, unless it validates worse."""

from argparse import ArgumentParser, Namespace

from knnlab.config.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run's id or its start, or an experiment of params.yaml"
    )
    parser.add_argument("--force", action="store_true", help="do not compare with the champion")


def run(arguments: Namespace) -> None:
    project = Project.find()

    from knnlab.commands.promote.champion import promote
    from knnlab.tracking.location import Location
    from knnlab.tracking.registry import serve_command
    from knnlab.tracking.store import open_store

    location = Location.of(project.root)
    with open_store(location) as store:
        promotion = promote(project, store, arguments.run, force=arguments.force)
    print(promotion.summary)
    print(f"\nTo predict:\n  knnlab predict {promotion.champion.uri} FILE")
    print(f"To serve:\n  {serve_command(location, promotion.champion)}")
