"""Label new rows. MODEL is an experiment, `champion`, an MLflow model URI or a model folder."""

import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from knnlab.errors import UserError
from knnlab.progress import discard_output
from knnlab.project import Project

_OVERRIDE = re.compile(r"[+~]*([\w.]+|(data|scaler)\.\w+\..+)=|~([\w.]+|(data|scaler)\.\w+\..+)$")
_MAX_TOP = 1_000

_PAIR = re.compile(r'((?:="[^"]*"(?=,|$)|.)+?)(?:,(?=[^,=]+=)|$)', re.DOTALL)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument(
        "words",
        nargs="*",
        metavar="FILE [OVERRIDE]",
        help="rows in the training file's form, then overrides such as model.batch_rounds=2",
    )
    parser.add_argument(
        "--row", action="append", metavar="NAME=VALUE,...", help="in place of FILE; repeatable"
    )
    parser.add_argument("--top", type=int, metavar="N", help="the N best labels, with vote shares")
    parser.add_argument(
        "--probabilities", action="store_true", help="add those of all classes, or of the --top N"
    )
    parser.add_argument("--explain", action="store_true", help="say why each row gets its answer")
    parser.add_argument(
        "--label-only", action="store_true", help="just the id, and the label under its own name"
    )
    parser.add_argument("--kaggle", action="store_true", help="write a Kaggle submission")
    parser.add_argument("--dask", metavar="ADDRESS", help="spread the rows over a Dask cluster")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="a .csv or .parquet file")


def run(arguments: Namespace) -> None:
    words = arguments.words
    overrides = [word for word in words if _OVERRIDE.match(word) and not Path(word).exists()]
    files = [Path(word) for word in words if word not in overrides]
    _check(arguments, files)

    from knnlab.commands.predict.command import PredictRequest, predict
    from knnlab.config.local_settings import PredictOptions

    project = Project.around(Path.cwd())
    request = PredictRequest(
        model=arguments.model,
        rows=files[0] if files else [_cells(row) for row in arguments.row],
        options=PredictOptions.from_overrides(overrides, project),
        top=arguments.top,
        probabilities=arguments.probabilities,
        explain=arguments.explain,
        label_only=arguments.label_only,
        kaggle=arguments.kaggle,
        dask=arguments.dask,
        output=arguments.output,
    )
    try:
        predict(request, project)
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has seen enough
        discard_output(sys.stdout)


def _check(arguments: Namespace, files: list[Path]) -> None:
    if len(files) + bool(arguments.row) != 1:
        raise UserError("Give one FILE, or else --row name=value,name=value.")
    if files and not (files[0].is_file() or files[0].is_dir()):
        raise UserError(f"{files[0]} is not a file. Check the path.")
    if arguments.top is not None and not 1 <= arguments.top <= _MAX_TOP:
        raise UserError(f"--top must lie between 1 and {_MAX_TOP:,}.")
    if arguments.label_only and (arguments.top or arguments.explain or arguments.kaggle):
        raise UserError("--label-only writes one label. Leave out --top, --explain and --kaggle.")
    if arguments.probabilities and (arguments.label_only or arguments.explain or arguments.kaggle):
        raise UserError("With --probabilities, leave out --label-only, --explain and --kaggle.")
    if arguments.kaggle and arguments.explain:
        raise UserError("A Kaggle submission has no room for neighbours. Leave out --explain.")


def _cells(row: str) -> dict[str, str]:
    """Parse --row into values by column. A comma separates only if a name and = follow it, and
    never within a value in double quotes.

    >>> _cells("size=1,5, town=Ulm, Donau,note=")
    {'size': '1,5', 'town': 'Ulm, Donau', 'note': ''}
    >>> _cells('review="size=small, colour=red",stars=4')
    {'review': 'size=small, colour=red', 'stars': '4'}
    """
    cells = {}
    for pair in _PAIR.findall(row.removesuffix(",")) or [row]:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals) or name in cells:
            raise UserError(f"Cannot read --row at {pair!r}. Give each column once, as name=value.")
        cells[name] = re.sub(r'(?s)^"(.*)"$', r"\1", value)
    return cells
