"""A repository's workflows and local actions as they are written, and what their values can be."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rigci.flows import yamltree
from rigci.flows.errors import InputError
from rigci.flows.expressions import values
from rigci.flows.expressions.syntax import Node, parse_template
from rigci.flows.git import GitError, run_git
from rigci.flows.paths import is_below
from rigci.flows.reader import SUFFIXES
from rigci.flows.text import decode
from rigci.flows.yamlfile import BadValueError, describe, read_bytes
from rigci.flows.yamltree import Blank, Map

WORKFLOWS = ".github/workflows"
_MOST_LOOKUPS = 5000
_TESTS = ("!", "==", "!=", "<", "<=", ">", ">=", "contains", "startsWith", "endsWith")
_OUTSIDE = re.compile(
    r"(steps|needs|jobs)\b(?!.*\.(result|outcome|conclusion|python-path|cache-hit)$).*"
    r"|github\.(ref_name|head_ref|base_ref|(event\.)?ref)"
    r"|github\.event\.pull_request\.((head|base)\.ref|labels.*)"
)


class UnconvertibleError(BadValueError):
    """Its message says what rigci lacks, and what to do."""


def keys(value: Any) -> Map:
    """Keys and values, where a workflow may also have none."""
    if isinstance(value, Map):
        return value
    if value is not None and not isinstance(value, Blank):
        raise UnconvertibleError(f"expected keys and values, found {describe(value)}; mend it")
    return placed({}, {})


def word(value: Any) -> str:
    if not isinstance(value, str | None):
        raise UnconvertibleError(f"expected text, found {describe(value)}; mend it")
    return "" if isinstance(value, Blank) else value or ""


def listed(value: Any) -> list[Any]:
    return (
        value
        if isinstance(value, list)
        else [value]
        if isinstance(value, dict) or word(value)
        else []
    )


def placed(content: Mapping[str, Any], lines: Mapping[str, int]) -> Map:
    """The lines of the original say where its comments belong."""
    made = Map(content)
    made.lines = {key: lines[key] for key in content if key in lines}
    return made


def find_key(holder: Mapping[str, Any], name: str) -> str | None:
    """GitHub minds no case in names."""
    return next((key for key in holder if key.lower() == name.lower()), None)


def path_of(node: Node) -> tuple[str, ...]:
    """A context and its keys in lower case, if that is all that the expression is."""
    if node.kind == "context":
        return (node.value,)
    if node.kind == ".*" or (node.kind == "[]" and node.parts[1].known):
        key = "*" if node.kind == ".*" else values.text(node.parts[1].value).lower()
        return (*start, key) if (start := path_of(node.parts[0])) else ()
    return ()


@dataclass(eq=False)
class Source:
    path: str
    text: str
    root: Map
    callers: list[tuple["Where", Map]] = field(default_factory=list)
    """Each job or step that uses it, with its `with`."""

    def __post_init__(self) -> None:
        on = self.root.get("on")
        self.triggers = (
            on if isinstance(on, Map) else placed(dict.fromkeys(map(word, listed(on))), {})
        )
        self.inputs = placed({}, {})
        events = (self.triggers.get(name) for name in ("workflow_dispatch", "workflow_call"))
        for declared in (keys(keys(one).get("inputs")) for one in (self.root, *events)):
            self.inputs.update({name: keys(one) for name, one in declared.items()})
            self.inputs.lines.update(declared.lines)

    @property
    def target(self) -> str:
        """The file that it becomes."""
        folder, name = posixpath.split(self.path)
        if "runs" in self.root:
            folder = re.sub(r"^\.github/(actions/)?", "", folder)
            return f".rigci/lib/actions/{folder or 'action'}.yml"
        only_called = set(self.triggers) == {"workflow_call"}
        return f".rigci/{'lib/' * only_called}{posixpath.splitext(name)[0]}.yml"


class Where(NamedTuple):
    source: Source
    job: Mapping[str, Any] = {}
    step: Mapping[str, Any] = {}

    @property
    def matrix(self) -> Any:
        strategy = self.job.get("strategy")
        return strategy.get("matrix", {}) if isinstance(strategy, dict) else {}

    def declared(self, variable: str) -> str | None:
        """Its value in the nearest `env`."""
        for holder in (self.step, self.job, self.source.root):
            if isinstance(env := holder.get("env"), dict) and (key := find_key(env, variable)):
                return word(env[key])
        return None


class Repository:
    def __init__(self, root: Path, name: str | None = None) -> None:
        self.root = root
        found = re.search(r"[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", self._address())
        self.name = name or (found[1] if found else "")
        """As OWNER/NAME, if it is known."""
        self.default_branch = self._git("symbolic-ref", "--short", "refs/remotes/origin/HEAD")[7:]
        self._sources: dict[str, Source] = {}

    def _git(self, *words: str) -> str:
        with suppress(GitError):
            return os.fsdecode(run_git("-C", str(self.root), *words)).strip()
        return ""

    def _address(self) -> str:
        remotes = (self._git("config", f"remote.{one}.url") for one in ("upstream", "origin"))
        return next((url for url in remotes if re.match(r"(?!file:)[^/\\]{2,}:", url)), "")

    def workflows(self) -> list[str]:
        files = sorted((self.root / WORKFLOWS).glob("*"))
        return [f"{WORKFLOWS}/{f.name}" for f in files if f.suffix in SUFFIXES and f.is_file()]

    def read(self, path: str) -> Source:
        if path not in self._sources:
            data = read_bytes(self.root / path)
            root = yamltree.parse(data, path)
            try:
                source = Source(path, re.sub(r"\r+\n|\r", "\n", decode(data)), keys(root))
            except BadValueError as error:
                raise InputError(f"{path}:1: this is no workflow: {error}") from None
            self._sources[path] = source
            for where, user in _users(source):
                with suppress(InputError):  # It is reported where the user is converted.
                    self.used(user["uses"]).callers.append((where, keys(user.get("with"))))
        return self._sources[path]

    def used(self, uses: str) -> Source:
        """The local workflow or action."""
        path = posixpath.normpath(uses)
        names = [path] if path.endswith(SUFFIXES) else [f"{path}/action{s}" for s in SUFFIXES]
        for name in map(posixpath.normpath, names):
            if is_below(name) and os.path.isfile(self.root / name):
                try:
                    return self.read(name)
                except InputError as error:
                    raise UnconvertibleError(str(error)) from None
        raise UnconvertibleError(f"the repository has no {uses}; write its commands as `run` steps")


def _users(source: Source) -> Iterator[tuple[Where, Map]]:
    jobs = source.root.get("jobs")
    for job in jobs.values() if isinstance(jobs, dict) else [source.root.get("runs")]:
        if not isinstance(job, dict):
            continue
        steps = job.get("steps")
        for user in [job, *(steps if isinstance(steps, list) else ())]:
            if isinstance(user, Map) and str(user.get("uses")).startswith("./"):
                yield Where(source, job, user), user


Texts = set[str | None]
"""None stands for text from outside, which no file of the repository spells out."""


def possible(written: Any, where: Where) -> Texts:
    """The pieces of text of which a value, or an expression's, can consist."""
    search = _Search()
    return search.node(written, where) if isinstance(written, Node) else search.any(written, where)


class _Search:
    def __init__(self) -> None:
        self._open: list[tuple[object, ...]] = []
        self._lookups = 0

    def any(self, written: Any, where: Where) -> Texts:
        if isinstance(written, str):
            return self.node(parse_template(word(written)), where)
        return {text for item in values.items(written) for text in self.any(item, where)}

    def node(self, node: Node, where: Where) -> Texts:
        if node.known:
            return {values.text(node.value)}
        if path := path_of(node):
            key = (path, where.source, id(where.job))
            self._lookups += 1
            if key in self._open or self._open[20:] or self._lookups > _MOST_LOOKUPS:
                return {None}
            self._open.append(key)
            found = self._lookup(path, where)
            self._open.pop()
            return found
        if node.kind in _TESTS or node.value in (*_TESTS, "hashFiles"):
            return {"true"}
        parts = node.parts[-1:] if node.kind == "&&" else node.parts
        found = {text for part in parts for text in self.node(part, where)}
        if node.value == "format":
            return {text and re.sub(r"\{\d+\}", "", text) for text in found}
        if node.value == "fromJSON":
            return {leaf for text in found for leaf in _leaves(text)}
        return found

    def _lookup(self, path: tuple[str, ...], where: Where) -> Texts:
        path = path[2:] if path[:3] == ("github", "event", "inputs") else path
        context, name, *inner = (*path, "")
        if context == "inputs" and name:
            return self._input(name, where.source)
        if context == "env" and (declared := where.declared(name)) is not None:
            return self.any(declared, where)
        if context == "matrix":
            return self._matrix([name, *inner], where)
        return (
            {None} if context in ("env", "inputs") or _OUTSIDE.fullmatch(".".join(path)) else set()
        )

    def _matrix(self, path: list[str], where: Where) -> Texts:
        found = [where.matrix]
        if isinstance(where.matrix, dict):
            found += listed(where.matrix.get("include"))
        for name in filter(None, path):
            found = [one for value in found for one in listed(value)]
            found = [v.get(find_key(v, name), "") if isinstance(v, dict) else v for v in found]
        return self.any(found, where)

    def _input(self, name: str, source: Source) -> Texts:
        declared = source.inputs.get(find_key(source.inputs, name) or "", {})
        found = self.any([declared.get("default", ""), declared.get("options", "")], Where(source))
        if declared.get("type") in ("boolean", "number", "choice"):
            return found
        if set(source.triggers) - {"workflow_call"} or not source.callers:
            found.add(None)
        for where, given in source.callers:
            found |= self.any(given.get(find_key(given, name) or "", ""), where)
        return found


def _leaves(text: str | None) -> Iterator[str | None]:
    try:
        pending = [json.loads(text or "")]
    except (ValueError, RecursionError):
        yield text
        return
    for value in pending:
        pending += values.items(value)
        if values.is_plain(value):
            yield values.text(value)
