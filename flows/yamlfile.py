"""Reading a YAML file into a model, with errors that give file, line, cause and remedy."""

import difflib
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from rigci.flows import yamltree
from rigci.flows.errors import InputError
from rigci.flows.yamltree import Blank, Items, Map

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_MAX_SHOWN = 100
_EXPECTED = {
    "bool": "true or false",
    "dict": "keys and values",
    "float": "a number",
    "int": "a whole number",
    "list": "a list",
    "model": "keys and values",
    "string": "a single value",
    "tuple": "a list",
}


class BadValueError(InputError, ValueError):
    """Raised in a validator. `place` leads from the value being checked to the one at fault."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


class Mistake(NamedTuple):
    place: Place
    message: str


class FileError(InputError):
    def __init__(self, message: str, problems: Iterable[Mistake] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)


def suggest(word: str, choices: Iterable[str], what: str) -> str:
    """The remedy for a name that is not among `choices`."""
    names = list(choices)
    by_lower_case = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(word[:200].lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[near[0]]!r}?"
    if not names:
        return f"there are no {what}"
    return f"the {what} are {', '.join(names[:30])}{', ...' if names[30:] else ''}"


def describe(value: object) -> str:
    if isinstance(value, dict):
        return "keys and values"
    if isinstance(value, list):
        return "a list"
    text = str(value)
    return repr(text[:60] + "..." if text[60:] else text) if text else "nothing"


class FileModel(BaseModel):
    """A section of a file. Files spell its keys in kebab-case; code may use the field names."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    advice: ClassVar[Mapping[str, str]] = {}
    """What to write instead of a key that people bring from elsewhere."""
    may_be_bare: ClassVar[frozenset[str]] = frozenset()
    """Keys that mean something without a value. Any other such key counts as left out."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, Blank):
            return {}
        if info.context is None or not isinstance(data, dict):
            return data
        known = keys_of(cls)
        if cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in known:
                    remedy = cls.advice.get(key) or suggest(key, known, "keys here")
                    raise BadValueError(f"unknown key {describe(key)}; {remedy}", key)
        return {
            key: value
            for key, value in data.items()
            if type(value) is not Blank or key in cls.may_be_bare
        }


@functools.cache
def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Each key as a file spells it, and its field's name."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


@dataclass(frozen=True)
class Document:
    source: str
    root: Any
    folder: Path | None = None

    def validate(self, model: type[M], data: Any, place: Place = ()) -> M:
        """Check `data`, which is or was made from the value at `place`."""
        try:
            return model.model_validate(data, context={"folder": self.folder})
        except ValidationError as error:
            raise self.errors(_problem(details, place) for details in error.errors()) from None

    def error(self, place: Place, message: str) -> FileError:
        return self.errors([Mistake(place, message)])

    def errors(self, problems: Iterable[Mistake]) -> FileError:
        by_place: dict[Place, Mistake] = {}
        blamed: set[Place] = set()
        for place, message in problems:
            # Pydantic also calls a list too short once its only item has failed.
            if place not in blamed:
                by_place[place] = Mistake(self.find(place)[0], message)
                blamed.update(place[:length] for length in range(len(place) + 1))
        ordered = sorted(by_place.values(), key=lambda problem: self.find(problem.place)[1])
        lines = [self._line(problem) for problem in ordered[:_MAX_SHOWN]]
        if ordered[_MAX_SHOWN:]:
            lines.append(f"and {len(ordered) - _MAX_SHOWN} more")
        return FileError("\n".join(lines), ordered)

    def find(self, place: Place) -> tuple[Place, int, Any]:
        """The parts of `place` that are in the file, and the line and value that they lead to."""
        found: list[str | int] = []
        line, value = 1, self.root
        for part in place:
            has_key = isinstance(value, Map) and part in value
            has_index = isinstance(value, Items) and part in range(len(value))
            if has_key or has_index:
                line, value = value.lines[part], value[part]
                found.append(part)
        return tuple(found), line, value

    def _line(self, problem: Mistake) -> str:
        parts = (f"[{p}]" if isinstance(p, int) else f".{p[:60]}" for p in problem.place)
        where = "".join(parts).removeprefix(".").encode("unicode_escape").decode()
        line = self.find(problem.place)[1]
        return f"{self.source}:{line}: {where}{': ' if where else ''}{problem.message}"


def _problem(details: ErrorDetails, start: Place) -> Mistake:
    place = (*start, *details["loc"])
    kind, context = details["type"], details.get("ctx", {})
    if kind == "value_error":
        error = context["error"]
        return Mistake((*place, *getattr(error, "place", ())), str(error))
    if kind == "missing":
        return Mistake(place, f"{place[-1]!r} is missing; add it")
    if kind == "union_tag_not_found":
        return Mistake(place, f"{context['discriminator']} is missing; add it")
    if kind == "union_tag_invalid":
        key, tags = context["discriminator"].strip("'"), context["expected_tags"]
        return Mistake((*place, key), f"unknown {key} {context['tag']!r}; use one of {tags}")
    if kind in ("too_short", "string_too_short") and not details["input"]:
        return Mistake(place, "this is empty; give it a value")
    if kind == "too_long":
        return Mistake(place, f"too many entries; the limit is {context['max_length']}")
    found = describe(details["input"])
    subject, _, fault = kind.partition("_")
    if subject in _EXPECTED and fault in ("type", "parsing", "attributes_type"):
        return Mistake(place, f"expected {_EXPECTED[subject]}, found {found}")
    return Mistake(place, f"{details['msg'].replace('Input should be', 'expected')}, found {found}")


def read_bytes(path: Path) -> bytes:
    """A file's content, cut off where `parse` would refuse it anyway."""
    try:
        with path.open("rb") as file:
            return file.read(yamltree.MAX_FILE_SIZE + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def load_model(data: bytes, source: str, model: type[M], folder: Path | None = None) -> M:
    document = Document(source, yamltree.parse(data, source), folder)
    return document.validate(model, document.root)


def load_file(path: Path | str, model: type[M]) -> M:
    file = Path(path)
    return load_model(read_bytes(file), str(path), model, file.absolute().parent)
