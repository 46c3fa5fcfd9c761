"""Rank an experiment's runs by validation score, and say which differences are noise."""

import json
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from textwrap import fill

from knnlab.errors import UserError
from knnlab.progress import printable
from knnlab.project import Project

_WIDTH = 80


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", help="default: the first in params.yaml")
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data", type=Path, metavar="FILE", help="default: the configured file")
    data.add_argument("--all", action="store_true", help="every file that there are runs on")
    parser.add_argument("--objective", metavar="NAME", help="default: the experiment's")
    parser.add_argument(
        "--top", type=int, default=100, metavar="N", help="lines to print per table (%(default)s)"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
    parser.add_argument(
        "--rows",
        action=BooleanOptionalAction,
        help="put rows of the data into the report: explained predictions, suspect labels and "
        "plots of single rows (default: no rows)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def run(arguments: Namespace) -> None:
    project = Project.find()
    _check(arguments)

    from knnlab.commands.compare.leaderboard import compare, config_to_rank, results_on_file
    from knnlab.commands.compare.present import Present
    from knnlab.comparison.as_json import as_json
    from knnlab.comparison.recommendation import verdict_line
    from knnlab.comparison.tables import print_boards
    from knnlab.tracking.location import Location
    from knnlab.tracking.store import open_store

    config = config_to_rank(project, arguments.experiment, arguments.objective)
    objective, path = config.objective, None if arguments.all else config.data.path
    if arguments.data:  # written as in data.path: relative to the project's root
        file = arguments.data.absolute()
        path = str(file.relative_to(project.root) if file.is_relative_to(project.root) else file)
    with open_store(Location.of(project.root)) as store:
        results, elsewhere = results_on_file(project, store, config, path)
        present = Present(project, store, objective)
        compared = compare(store, results, objective, present)
        if arguments.html:
            from knnlab.commands.compare.report import ComparisonReport

            report = ComparisonReport(project, store, config, present, path, bool(arguments.rows))
            page = report.html(compared, results.experiment_names, elsewhere)
            arguments.html.parent.mkdir(parents=True, exist_ok=True)
            arguments.html.write_text(page, encoding="utf-8")
    if arguments.json:
        print(json.dumps(as_json(config.experiment, objective, compared), indent=2))
    else:
        print_boards(compared, objective, arguments.top)
        if elsewhere:
            print(f"\n{elsewhere}")
        for data in compared:
            print("\n" + fill(printable(verdict_line(data, config.experiment)), _WIDTH))
    if arguments.html:
        rows = " It holds rows of the data, so share it as you would the data."
        if not arguments.rows:
            rows = " It holds no rows of the data; --rows adds some."
        print(f"Wrote {arguments.html}.{rows}", file=sys.stderr if arguments.json else sys.stdout)


def _check(arguments: Namespace) -> None:
    if arguments.top < 1:
        raise UserError("--top must be 1 or more.")
    if arguments.data and not arguments.data.exists():
        raise UserError(f"--data: there is no file {arguments.data}. Correct it, or pass --all.")
    page = arguments.html
    if arguments.rows is not None and not page:
        raise UserError("--rows and --no-rows are options of the report. Add --html FILE.")
    if page and page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--html would write over {page}. Name a file that ends in .html.")
