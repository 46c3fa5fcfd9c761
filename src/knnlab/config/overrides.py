"""Command-line overrides: quoting what Hydra's grammar would reject, parsing and applying them."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from knnlab.config.experiments import merge
from knnlab.config.project import Project
from knnlab.errors import UserError

_SWEEPABLE_TEXT = {"data.path", "data.target", "data.time", "data.group"}
_SINGLE_TEXT = {"note", "hydra.run.dir", "hydra.sweep.dir"} | {
    f"data.format.{key}" for key in ("separator", "decimal", "date_format", "sheet")
}


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def uninterpolated(text: str) -> str:
    """Escape what OmegaConf would read as an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def from_shell(arguments: Sequence[str], project: Project, *, sweep: bool = False) -> list[str]:
    """Quote paths and column names, and make data paths relative to the project's root."""
    return [_quote_argument(argument, project, sweep) for argument in arguments]


def _quote_argument(argument: str, project: Project, sweep: bool) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    if name not in _SWEEPABLE_TEXT | _SINGLE_TEXT or value in ("", "null"):
        return argument
    if value[0] in "'\"":
        parsed = parse(argument)
        texts = list(parsed.sweep_iterator()) if parsed.is_sweep_override() else [parsed.value()]
        parts = [text.text if isinstance(text, QuotedString) else str(text) for text in texts]
    elif sweep and name in _SWEEPABLE_TEXT and not Path(value).exists():
        parts = value.split(",")
    else:
        parts = [value]
    if name == "data.path":
        parts = [_from_root(part, project) for part in parts]
    return f"{key}={','.join(part if part == 'null' else quote(part) for part in parts)}"


def _from_root(path: str, project: Project) -> str:
    expanded = Path(path).expanduser()
    if expanded.is_absolute() or Path.cwd() == project.root:
        return str(expanded)
    return os.path.relpath(expanded.absolute(), project.root)


@cache
def parse(line: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([line])[0]
    except HydraException as error:
        reason = str(error).splitlines()[0]
        raise UserError(
            f"Cannot read the override {line!r} ({reason}). Write it as key=value, with quotes "
            "around text that holds spaces or brackets: \"key='some text'\"."
        ) from None


def apply_override(values: dict[str, Any], override: Override) -> None:
    """Set or delete one key. Unknown keys are let in here, for the schema to name."""
    *parents, last = override.key_or_group.split(".")
    if override.is_delete():
        for parent in parents:
            values = values[parent] if isinstance(values.get(parent), dict) else {}
        if last not in values:
            raise UserError(f"Cannot delete {override.key_or_group}: it is not set.")
        del values[last]
        return
    change = {last: override.value()}
    for parent in reversed(parents):
        change = {parent: change}
    merge(values, change)
