"""Print the scores of the last `dvc repro`, if the workspace has not changed since."""

from argparse import ArgumentParser, Namespace

from knnlab.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    from knnlab.config.experiments import pipeline_sections
    from knnlab.report.describe import score_report
    from knnlab.runner.dvc_experiment import DvcExperiment

    project = Project.find()
    for experiment in pipeline_sections(project):
        pipeline = DvcExperiment.current(project, experiment)
        print(f"\n{score_report(project, pipeline.config, pipeline.result())}")
    print("\nTo open these runs in MLflow:\n  source .venv/bin/activate\n  knnlab ui")
