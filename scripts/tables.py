"""Brings the manual's tables of keys and flags in line with the code. `make docs` runs it.

A comment in a page says what the table under it lists:

<!-- keys: Job -->      the keys of that model, and of the models in it that have no table
<!-- step kinds -->     each kind of step, with the keys that it takes
<!-- commands -->       the rest of the page: every command with its arguments and flags

The schema decides which keys have a row, and gives each plain default. The page keeps the order
of the rows, their meanings, and the defaults that only words can state. A new key's meaning
starts as its field's `description`.
"""

import re
from collections.abc import Iterable, Iterator
from enum import EnumType
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from rigci.cli import HEADINGS, MODULES
from rigci.flows.schema.flow import FlowFile, json_schema
from rigci.flows.schema.job import Job
from rigci.orchestrator.config.server import ServerConfig
from rigci.workers.config import WorkerConfig

DOCS = Path(__file__).parent.parent / "docs"
FILES = (FlowFile, Job, ServerConfig, WorkerConfig)

Model = type[BaseModel]
Row = tuple[str, str | None, str]
"""A key, its second cell if the code decides that, and the meaning to start with."""

_TABLE = re.compile(r"^<!-- (?:keys: (\w+)|step kinds) -->\n((?:\|.*\n)*)", re.MULTILINE)
_COMMANDS = "<!-- commands -->\n"
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "GiB": 2**30, "GB": 10**9}
_UNITS |= {"MiB": 2**20, "MB": 10**6}


def current_pages(folder: Path = DOCS) -> dict[Path, str]:
    """The text that each page should have."""
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.md"))}
    known = {model.__name__: model for root in FILES for model in _family(root)}
    named = {found[1] for text in pages.values() for found in _TABLE.finditer(text) if found[1]}
    if unknown := named - known.keys():
        raise SystemExit(f"no model is called {min(unknown)}; there are {', '.join(known)}")
    tabled = [known[name] for name in named]
    if missing := [root.__name__ for root in FILES if root not in tabled]:
        raise SystemExit(f"no page has the line <!-- keys: {missing[0]} -->")
    kinds = list(_step_kinds())

    def table(found: re.Match[str]) -> str:
        comment = found[0].removesuffix(found[2])
        if not found[1]:
            return comment + _table(("Kind", "Also takes", "Meaning"), kinds, found[2])
        rows = _keys(known[found[1]], tabled)
        if found[1] == "Step":
            rows = (row for row in rows if row[0] not in {kind for kind, *_ in kinds})
        return comment + _table(("Key", "Default", "Meaning"), rows, found[2])

    for path, text in pages.items():
        prose, comment, _ = _TABLE.sub(table, text).partition(_COMMANDS)
        pages[path] = prose + (comment and comment + "".join(_commands()))
    return pages


def _models_in(annotation: Any) -> Iterator[Model]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _family(model: Model) -> Iterator[Model]:
    """A model, those that it extends, and all that it holds."""
    yield from (base for base in model.__mro__ if getattr(base, "model_fields", None))
    for field in model.model_fields.values():
        for inner in _models_in(field.annotation):
            yield from _family(inner)


def _keys(model: Model, tabled: list[Model], prefix: str = "") -> Iterator[Row]:
    bases = [base for base in model.__mro__[1:] if base in tabled]
    for name, field in model.model_fields.items():
        if any(name in base.model_fields for base in bases):
            continue
        key = prefix + (field.alias or name)
        yield key, _default(field), field.description or ""
        for inner in _models_in(field.annotation):
            if not any(issubclass(other, inner) for other in tabled):
                yield from _keys(inner, tabled, f"{key}.")


def _default(field: FieldInfo) -> str | None:
    """As a file would spell it. A number takes the largest unit that its key accepts."""
    value = field.default
    if field.is_required() or field.alias == "kind":
        return "required"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, int | float):
        reader = TypeAdapter(Annotated[field.annotation, *field.metadata, None])
        for unit, size in _UNITS.items():
            if value and value % size == 0 and _reads(reader, text := f"{value // size:.0f}{unit}"):
                return f"`{text}`"
    return f"`{value}`" if isinstance(value, int | float | str | Path) and value != "" else None


def _reads(reader: TypeAdapter[Any], text: str) -> bool:
    try:
        reader.validate_python(text)
    except ValidationError:
        return False
    return True


def _step_kinds() -> Iterator[Row]:
    step = json_schema()["$defs"]["Step"]
    keys = {form["required"][0]: form["propertyNames"]["enum"] for form in step["oneOf"]}
    del keys["uses"]
    shared = set.intersection(*map(set, keys.values()))
    for kind, taken in keys.items():
        own = ", ".join(f"`{key}`" for key in taken if key != kind and key not in shared)
        yield kind, own, step["properties"][kind].get("description", "")


def _table(header: tuple[str, ...], rows: Iterable[Row], written: str) -> str:
    old = {}
    for line in written.splitlines()[2:]:
        cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", line.strip())[1:-1]]
        if len(cells) != len(header):
            raise SystemExit(f"this row needs the cells {', '.join(header)}: {line}")
        old[cells[0].strip("`")] = cells[1:]
    new = {}
    for key, second, description in rows:
        words, meaning = old.get(key, ("", ""))
        new[key] = f"`{key}`", words if second is None else second, meaning or description
    return _lines(header, (new[key] for key in old | new if key in new))


def _lines(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    first, *others = ("|".join(f" {c} " if c else " " for c in row) for row in (header, *rows))
    return "".join(f"|{line}|\n" for line in (first, "|".join(["---"] * len(header)), *others))


@cache
def command_line() -> dict[str, Any]:
    """Every command, by its name."""
    app = typer.Typer()
    for module in dict.fromkeys(MODULES.values()):
        app.add_typer(import_module(f"rigci.commands.{module}").app)
    return typer.main.get_command(app).commands


def _commands() -> Iterator[str]:
    for heading, names in HEADINGS.items():
        yield f"\n## {heading}\n"
        for name in names:
            yield from _command(f"rigci {name}", command_line()[name])


def _command(name: str, command: Any) -> Iterator[str]:
    yield f"\n### `{name}`\n\n{command.help.strip()}\n"
    if rows := [_parameter(one) for one in command.params if not getattr(one, "hidden", False)]:
        yield "\n" + _lines(("Argument or flag", "Default", "Meaning"), rows)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


def _parameter(parameter: Any) -> tuple[str, str, str]:
    spelling = parameter.metavar or parameter.opts[0].lstrip("-").upper()
    if getattr(parameter, "is_flag", False):
        spelling = ", ".join(parameter.opts)
    elif parameter.opts[0].startswith("-"):
        spelling = f"{parameter.opts[0]} {spelling}"
    default = "required" if parameter.required else parameter.default and f"`{parameter.default}`"
    meaning = (parameter.help or "").replace("|", r"\|")
    if isinstance(choices := parameter.type_descriptor.annotation, EnumType):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    elif getattr(parameter, "max", None):
        meaning += f" From {parameter.min:,} to {parameter.max:,}."
    return f"`{spelling}`", default or "", meaning.strip()


if __name__ == "__main__":
    for page, wanted in current_pages().items():
        if wanted != page.read_text(encoding="utf-8"):
            page.write_text(wanted, encoding="utf-8")
            print(f"updated docs/{page.relative_to(DOCS)}")
