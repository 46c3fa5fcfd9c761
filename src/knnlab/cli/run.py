"""Run all five stages as a Hydra job and log the result. DVC's outputs are left alone."""

from argparse import ArgumentParser, Namespace

from knnlab.config.project import Project
from knnlab.errors import UserError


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
    from hydra._internal.hydra import Hydra

    from knnlab.config.compose import CONFIG_NAME, ProjectLoader
    from knnlab.config.identity import data_file

    loader = ProjectLoader(project)
    data_file(project, loader.config(overrides))  # mistakes show before the slow imports

    from knnlab.stages.job import SingleJob

    Hydra("knnlab", loader).run(CONFIG_NAME, SingleJob(project), overrides)


def _sweep(project: Project, overrides: list[str]) -> None:
    from knnlab.stages.sweep import run_sweep
    from knnlab.tracking.location import Location, comparison_link

    report = run_sweep(project, overrides)
    finished = [trial for trial in report.trials if not trial.error]
    if finished:
        location = Location.of(project.root)
        runs = list(dict.fromkeys(trial.run_id for trial in finished))
        experiments = list(dict.fromkeys(trial.experiment_id for trial in finished))
        start = "" if location.is_server else " (start it with `knnlab ui`)"
        print(f"\nFiles: {report.folder}\nSide by side in MLflow{start}:")
        print(comparison_link(location.ui(), runs, experiments))
    if failures := report.failures:
        raise UserError(
            f"{len(failures)} of {len(report.trials)} trials failed. The first: {failures[0].error}"
        )
