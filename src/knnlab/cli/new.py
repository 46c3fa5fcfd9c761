"""Make a git and DVC project around a table, with one experiment, named main."""

import shlex
import shutil
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len

from knnlab.errors import UserError
from knnlab.progress import printable

if TYPE_CHECKING:
    from knnlab.commands.new.plan import ProjectPlan
    from knnlab.commands.new.section import Choice

MAX_NUMBER_LINES = 100
# A setting is printed if its key starts with one of these.
_SHOWN = (
    "task",
    "data.time",
    "data.group",
    "data.crossed",
    "data.near_",
    "data.format.",
    "split.",
    "features.c",
    "objective",
    "scaler.",
    "model.",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="may exist and hold other files")
    parser.add_argument("--data", type=Path, required=True, metavar="FILE", help="your table")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="its column of labels")
    parser.add_argument(
        "--knnlab",
        metavar="SOURCE",
        help="the wheel, folder or git+ URL that the project installs knnlab from "
        "(default: where this one came from)",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="settings that win over the guesses, such as data.columns.zip=category or "
        "data.format.date_format=%%d/%%m/%%Y",
    )


def run(arguments: Namespace) -> None:
    from knnlab.commands.new.files import (
        check_room,
        create,
        dependency_url,
        project_files,
        stored_path,
    )
    from knnlab.commands.new.plan import make_plan

    root, data = arguments.folder.expanduser().resolve(), arguments.data.expanduser()
    data_path, url = stored_path(data), dependency_url(arguments.knnlab)
    files = project_files(root.name, data_path, arguments.target, f"knnlab @ {url}")
    check_room(root, files, {data_path: data})  # before the table is read
    try:
        plan = make_plan(data, arguments.target, arguments.overrides, _ask)
    except UserError as error:
        if "data.format." not in str(error):
            raise
        raise UserError(
            f"{error}\nGive a setting at the end of this command, as 'KEY=VALUE'."
        ) from None
    notes = create(root, files | plan.section.files(), plan.tables)
    _print_plan(plan)
    for note in (*plan.notes, *notes):
        print(f"\nNote: {note}")
    print(f"\nMade {root}. To change any of the above, edit its params.yaml.")
    print("Next, with knnlab's environment still active:")
    print(f"  cd {shlex.quote(str(arguments.folder))}\n  dvc repro")
    print(f"Or `make run` there gives the project its own environment, with knnlab from {url}.")


def _ask(evidence: str, question: str, default: bool) -> bool:
    """Show the evidence and ask a yes/no question. Without a terminal, take the default."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return default
    print(textwrap.fill(evidence, shutil.get_terminal_size().columns))
    answers = {"": default, "y": True, "yes": True, "n": False, "no": False}
    with suppress(EOFError):
        while True:
            answer = input(f"{question} [{'Y/n' if default else 'y/N'}] ").strip().lower()
            if answer in answers:
                return answers[answer]
    return default


def _print_plan(plan: "ProjectPlan") -> None:
    columns, settings = plan.section.columns, plan.section.settings
    label = f"has {plan.classes:,} classes" if plan.classes else "is a number"
    print(f"{plan.rows:,} labelled rows; {plan.target!r} {label}.\n\nColumns")
    unlisted = set([n for n, c in columns.items() if c.value == "number"][MAX_NUMBER_LINES:])
    _print_choices({name: c for name, c in columns.items() if name not in unlisted})
    if unlisted:
        print(f"  and {len(unlisted):,} more number columns")
    print("\nSettings")
    _print_choices(
        {
            key.removesuffix(".name"): choice
            for key, choice in settings.items()
            if key.startswith(_SHOWN) and choice.reason and key != "features.custom"
        }
    )


def _print_choices(choices: Mapping[str, "Choice"]) -> None:
    rows = [(_shown(name), _shown(c.value), c.reason) for name, c in choices.items()]
    widths = [min(40, max(cell_len(row[i]) for row in rows)) for i in (0, 1)]
    for *cells, reason in rows:
        padded = (c + " " * (w - cell_len(c)) for c, w in zip(cells, widths, strict=True))
        print("", *padded, f"left out: {reason}" if cells[1] == "identifier" else reason, sep="  ")


def _shown(value: object) -> str:
    return "none" if value is None else printable(str(value))
