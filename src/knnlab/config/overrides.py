"""Command-line overrides: quoting what Hydra's grammar would reject, parsing and applying them."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from antlr4 import CommonTokenStream, InputStream
from hydra.core.override_parser.overrides_parser import create_functions
from hydra.core.override_parser.overrides_visitor import HydraErrorListener, HydraOverrideVisitor
from hydra.core.override_parser.types import Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException
from hydra.grammar.gen.OverrideLexer import OverrideLexer
from hydra.grammar.gen.OverrideParser import OverrideParser

from knnlab.config.experiments import merge
from knnlab.data.read.header import name_key
from knnlab.errors import UserError
from knnlab.project import Project

_COLUMN_LISTS = ("data.time", "data.group")
_SWEEPABLE_TEXT = {"data.path", "split.path", "data.target", "data.crossed", *_COLUMN_LISTS}
_SINGLE_TEXT = {"note", "hydra.run.dir", "hydra.sweep.dir"} | {
    f"data.format.{key}" for key in ("separator", "decimal", "date_format", "sheet")
}
# Keys that hold a column's name, which may be any text. A kind has no `=`, so a name before it may.
_COLUMN_KEYS = (
    re.compile(r"[+~]*(data\.columns)\.(.+)()(?==)"),
    re.compile(r"[+~]*(data\.format\.columns)\.([^=]+)\.(unit|date|first_year|missing)(?==|$)"),
    re.compile(r"[+~]*(data\.(?:format\.)?columns|data\.window|scaler\.weights)\.([^=]+)()"),
)
_SWEEP_FUNCTION = re.compile(r"(choice|range|sort|shuffle|tag|glob)\(.*\)")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*})")


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def uninterpolated(text: str) -> str:
    """Escape what OmegaConf would read as an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def escaped(value: Any) -> Any:
    """Return the value with `${` escaped in every string, however deeply nested."""
    if isinstance(value, list):
        return [escaped(item) for item in value]
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    return uninterpolated(value) if isinstance(value, str) else value


def from_shell(arguments: Sequence[str], project: Project, *, sweep: bool = False) -> list[str]:
    """Quote paths and column names, and make data paths relative to the project's root."""
    return [_quote_argument(argument, project, sweep) for argument in arguments]


def _quote_argument(argument: str, project: Project, sweep: bool) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    if name not in _SWEEPABLE_TEXT | _SINGLE_TEXT or value in ("", "null"):
        return argument
    if name in _COLUMN_LISTS and value.startswith("["):
        return argument
    several = sweep and name in _SWEEPABLE_TEXT and not Path(value).exists()
    if value[0] in "'\"" or (several and _SWEEP_FUNCTION.fullmatch(value)):
        parsed = parse(argument)
        if parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
            raise UserError(f"glob() picks among conf/'s options. List the values: {name}=a,b.")
        texts = list(parsed.sweep_iterator()) if parsed.is_sweep_override() else [parsed.value()]
        parts = [_as_text(text) for text in texts]
    elif several:
        parts = _COMMA_OUTSIDE_BRACES.split(value)
    else:
        parts = [value]
    if name in ("data.path", "split.path"):
        parts = [_from_root(part, project) for part in parts]
    return f"{key}={','.join(part if part == 'null' else quote(part) for part in parts)}"


def _as_text(value: Any) -> str:
    if isinstance(value, QuotedString):
        return value.text
    return "null" if value is None else str(value)


def _from_root(path: str, project: Project) -> str:
    if path == "null" or path.startswith("${"):
        return path
    expanded = Path(path).expanduser()
    if expanded.is_absolute() or Path.cwd() == project.root:
        return str(expanded)
    return os.path.relpath(expanded.absolute(), project.root)


@cache
def parse(line: str) -> Override:
    """Parse one override by Hydra's grammar, widened to any column name and non-ASCII text."""
    column = _column_key(line)
    name = range(*column.span(2)) if column else range(0)
    text = InputStream(line)
    # The lexer reads `data`, but takes each token's text from the line itself.
    text.data = [ord("x") if code > 127 or i in name else code for i, code in enumerate(text.data)]
    lexer = OverrideLexer(text)
    parser = OverrideParser(CommonTokenStream(lexer))
    for step in (lexer, parser):
        step.removeErrorListeners()
        step.addErrorListener(HydraErrorListener())
    try:
        override = HydraOverrideVisitor(create_functions()).visit(parser.override())
        override.input_line = line
        override.validate()
        return override
    except HydraException as error:
        reason = str(error).partition("\n")[0] or "bad syntax"
        raise UserError(
            f"Cannot read the override {line!r} ({reason}). Write it as key=value, with quotes "
            "around text that holds spaces or brackets: \"key='some text'\"."
        ) from None


def _column_key(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(line) for pattern in _COLUMN_KEYS)), None)


def key_path(key: str) -> list[str]:
    """Split a key at its dots, except those in a column's name.

    >>> key_path("data.columns.leaf.width"), key_path("model.k")
    (['data', 'columns', 'leaf.width'], ['model', 'k'])
    """
    column = _column_key(f"{key}=")
    if not column:
        return key.split(".")
    section, name, field = column.groups()
    return [*section.split("."), name, field] if field else [*section.split("."), name]


def _as_spelt_in(values: dict[str, Any], key: str) -> list[str]:
    """Return the key's path, with a name under `data.columns` spelt as `values` have it."""
    *parents, last = key_path(key)
    if parents == ["data", "columns"]:
        names = list(map(str, values.get("data", {}).get("columns") or ()))
        alike = [name for name in names if name_key(name) == name_key(last)]
        last = alike[0] if alike and last not in names else last
    return [*parents, last]


def apply_override(values: dict[str, Any], override: Override) -> None:
    """Set or delete one key. Unknown keys are let in here, for the schema to name."""
    *parents, last = _as_spelt_in(values, override.key_or_group)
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
