"""Run all five stages as a Hydra job and log the result. DVC's outputs are left alone."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from knnlab.errors import UserError
from knnlab.project import Project

if TYPE_CHECKING:
    from knnlab.commands.run.sweep import SweepReport

_LINES_PER_TABLE = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", help="such as experiment=dating model.k=7")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep: model.k=1,3,5")
    parser.add_argument(
        "-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the config and stop"
    )


def run(arguments: Namespace) -> None:
    from knnlab.config.overrides import from_shell

    project = Project.find()
    overrides = from_shell(arguments.overrides, project, sweep=arguments.multirun)
    if arguments.cfg:
        _print_config(project, overrides)
    elif arguments.multirun:
        _sweep(project, overrides)
    else:
        _single(project, overrides)


def _print_config(project: Project, overrides: list[str]) -> None:
    from knnlab.config.compose import compose

    print(compose(project, overrides).as_yaml(), end="")


def _single(project: Project, overrides: list[str]) -> None:
    from knnlab.commands.run.job import run_single

    run_single(project, overrides)


def _sweep(project: Project, overrides: list[str]) -> None:
    from knnlab.commands.run.sweep import run_sweep

    report = run_sweep(project, overrides)
    _summarise(project, report)
    if failures := report.failures:
        raise UserError(
            f"{len(failures)} of {len(report.trials)} trials failed. The first: {failures[0].error}"
        )


def _summarise(project: Project, report: "SweepReport") -> None:
    """Print the sweep's leaderboards, then its link."""
    from knnlab.commands.run.summary import SUMMARY_FILE
    from knnlab.comparison.tables import print_boards
    from knnlab.tracking.location import Location

    for objective, compared in report.compared.items():
        print_boards(compared, objective, _LINES_PER_TABLE)
    location = Location.of(project.root)
    print(f"\nFiles: {report.folder}")
    print(location.announce("The sweep", report.experiment_id, report.parent_id, SUMMARY_FILE))
