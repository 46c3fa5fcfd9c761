"""Choose a model's settings and its scaler by validation. The test rows play no part.

Give a setting one value to fix it, or several to try them: model.k='range(1,31)'
scaler=minmax,standard. For the settings that you leave out, the usual values are tried.
"""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from knnlab.errors import UserError
from knnlab.progress import say
from knnlab.project import Project

_ALWAYS_SAVED = ("scaler", "model.k", "model.weights", "model.metric")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", help="such as experiment=dating")
    parser.add_argument("--save", action="store_true", help="write the choice into params.yaml")
    parser.add_argument(
        "--rule",
        choices=["best", "one_se"],
        default="best",
        help="one_se takes the largest k within one standard error of the best score",
    )
    parser.add_argument("--leave-one-out", action="store_true", help="instead of the split's folds")
    parser.add_argument(
        "--trials", type=int, metavar="N", help="fit N settings drawn at random; 30 for an interval"
    )


def run(arguments: Namespace) -> None:
    from knnlab.commands.tune.results import log_tuning, print_choice, write_curves
    from knnlab.commands.tune.search import tune
    from knnlab.config.overrides import from_shell
    from knnlab.config.saving import save_config

    project = Project.find()
    if arguments.trials is not None and arguments.trials < 1:
        raise UserError("--trials must be 1 or more.")
    overrides = from_shell(arguments.overrides, project)
    tuning = tune(
        project,
        overrides,
        rule=arguments.rule,
        leave_one_out=arguments.leave_one_out,
        draws=arguments.trials,
    )
    folder = project.root / "outputs" / f"{datetime.now():%Y-%m-%d/%H-%M-%S.%f}"
    write_curves(project, tuning, folder)
    try:
        link = log_tuning(project, tuning, arguments.rule, arguments.leave_one_out, folder)
    finally:  # the choice is shown even if the store fails
        print_choice(project, tuning, arguments.leave_one_out)
    say(f"All scores: {folder}\n{link}")
    if arguments.save:
        saved = save_config(project, tuning.winner, _ALWAYS_SAVED)
        values = " ".join(f"{key}={value}" for key, value in saved.items())
        say(f"Saved in params.yaml: {values}\n`dvc repro` builds it and scores the test rows.")
    else:
        say("Add --save to write the choice into params.yaml.")
