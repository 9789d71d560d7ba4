"""YAML as plain dicts, lists and text that remember their lines.

The tree is built from the parser's events rather than by PyYAML's loader, which would turn `on`
into True, let a repeated key win silently, and follow aliases and nesting without limit.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from rigci.flows.errors import InputError
from rigci.flows.text import decode

MAX_FILE_SIZE = 2**20
MAX_EXPANDED_SIZE = 4 * 2**20
MAX_DEPTH = 32
_VALUE_OVERHEAD = 16

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BARE = re.compile("true|false|0|-?[1-9][0-9]{0,14}")
_NO_BREAK = "this line has a no-break space; use an ordinary one"
_NO_BREAK_AS_SPACE = re.compile(r"[ -]*(?:[\w-]+:)?\xa0")
"""In the indentation or after a key, where YAML takes it for text and stumbles only later."""
_REMEDIES = (
    (r"^(<{7}|={7}|>{7})", "this is a merge conflict marker: resolve the conflict"),
    (r"^[ -]*\t", "indent with spaces, not tabs"),
    ("\u00a0", _NO_BREAK),
    ("^```", "remove the Markdown fence"),
    (r"[\[{,:]\s*[^\"']*\$\{\{.*\}\}.*[\]}]", "inside [ ] or { }, put quotes around ${{ }}"),
    (r"(:|-|\[|,)\s*[*!@`%]", "put quotes around a value that starts with * ! @ ` or %"),
    (r"\w: .*: ", "put quotes around a value that contains ': ', or write it under `|`"),
)


class Blank(str):
    """A scalar that YAML calls null. It stays text where the schema wants text."""


class Bare(str):
    """A `true`, `false` or whole number without quotes. Only a matrix's value takes that type."""


class Map(dict[str, Any]):
    lines: dict[str, int]


class Items(list[Any]):
    lines: list[int]


class _Node(NamedTuple):
    value: Any
    size: int
    height: int


def parse(data: bytes, source: str) -> Any:
    text = _text(data, source)
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), source).stream()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None


def _text(data: bytes, source: str) -> str:
    if len(data) > MAX_FILE_SIZE:
        raise InputError(f"{source}:1: the file is too large; the limit is 1 MiB")
    try:
        text = decode(data, errors="strict").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise InputError(
            f"{source}:{line}: this is not {error.encoding.upper()} text; save the file as UTF-8"
        ) from None
    text = re.sub(r"\r+\n|\r", "\n", text)
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        remedy = "save the file as UTF-8, without it" if found[0] == "\0" else "remove it"
        raise InputError(f"{source}:{line}: control character {found[0]!r}; {remedy}")
    return text


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    lines = text.rstrip("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    cause = f"invalid YAML: {error.problem}"
    if numbers[0] > 1 and _NO_BREAK_AS_SPACE.match(lines[numbers[0] - 2][:300]):
        return InputError(f"{source}:{numbers[0] - 1}: {cause}; {_NO_BREAK}")
    for number in numbers:
        for pattern, remedy in _REMEDIES:
            if re.search(pattern, lines[number - 1][:300]):
                return InputError(f"{source}:{number}: {cause}; {remedy}")
    if numbers[-1] != numbers[0]:
        cause += f" ({error.context} that starts on line {numbers[-1]})"
    return InputError(f"{source}:{numbers[0]}: {cause}; check the indentation, quotes and brackets")


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, _Node] = {}

    def stream(self) -> Any:
        root: Any = Blank()
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), 0).value
                if isinstance(value, Blank):
                    continue
                if not isinstance(root, Blank):
                    raise self._error(event, "a second YAML document; give each its own file")
                root = value
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise self._error(
                event, f"YAML reads {event.tag!r} as a tag; put quotes around a value with a !"
            )
        if kind is yaml.ScalarEvent:
            node = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise self._too_deep(event)
        else:
            read = self._map if kind is yaml.MappingStartEvent else self._items
            node = read(depth + 1)
        if node.size > MAX_EXPANDED_SIZE:
            raise self._error(
                event, "over the limit of 4 MiB once aliases are expanded; use fewer of them"
            )
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any) -> _Node:
        text = event.value
        if text in _NULLS and not event.style and not event.tag:
            text = Blank(text)
        elif not (event.style or event.tag) and _BARE.fullmatch(text):
            text = Bare(text)
        elif "\0" in text:
            raise self._error(event, "a value cannot hold a NUL character; remove the \\0")
        return _Node(text, len(text) + _VALUE_OVERHEAD, 0)

    def _alias(self, event: Any, depth: int) -> _Node:
        node = self._anchors.get(event.anchor)
        if node is None:
            raise self._error(
                event,
                f"the alias *{event.anchor} has no anchor &{event.anchor} that ends above it; "
                "define one, or put quotes around a glob that starts with *",
            )
        if depth + node.height > MAX_DEPTH:
            raise self._too_deep(event)
        return node

    def _items(self, depth: int) -> _Node:
        items = Items()
        items.lines = []
        size, height = _VALUE_OVERHEAD, 0
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            self._check_spaces(event)
            node = self._node(event, depth)
            items.append(node.value)
            items.lines.append(event.start_mark.line + 1)
            size += node.size
            height = max(height, node.height)
        return _Node(items, size, height + 1)

    def _map(self, depth: int) -> _Node:
        mapping = Map()
        mapping.lines = {}
        written: dict[str, int] = {}
        size, height = _VALUE_OVERHEAD, 0
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            self._check_spaces(event)
            key = self._node(event, depth).value
            if not isinstance(key, str):
                raise self._error(event, "a key must be text; put quotes around a value with { }")
            key = str(key)
            if key in written and key != "<<":
                raise self._error(
                    event, f"duplicate key {key!r}, first on line {written[key]}; keep only one"
                )
            written[key] = event.start_mark.line + 1
            node = self._node(next(self._events), depth)
            size += len(key) + node.size
            height = max(height, node.height)
            if key != "<<":
                mapping[key] = node.value
                mapping.lines[key] = written[key]
            elif size <= MAX_EXPANDED_SIZE:
                self._merge(mapping, node.value, event)
        return _Node(mapping, size, height + 1)

    def _merge(self, mapping: Map, value: Any, event: Any) -> None:
        for other in value if isinstance(value, list) else [value]:
            if not isinstance(other, Map):
                raise self._error(event, "`<<` merges mappings only; write `<<: *anchor`")
            for key, item in other.items():
                mapping.setdefault(key, item)
                mapping.lines.setdefault(key, other.lines[key])

    def _check_spaces(self, key_or_item: Any) -> None:
        unquoted = type(key_or_item) is yaml.ScalarEvent and not key_or_item.style
        if unquoted and _NO_BREAK_AS_SPACE.match(key_or_item.value):
            raise self._error(key_or_item, _NO_BREAK)

    def _too_deep(self, event: Any) -> InputError:
        return self._error(event, f"nested too deeply; the limit is {MAX_DEPTH} levels")

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self._source}:{event.start_mark.line + 1}: {message}")
