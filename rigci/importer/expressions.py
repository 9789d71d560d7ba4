"""GitHub's contexts in rigci's terms."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from rigci.flows import matrix
from rigci.flows.expressions import OPENING, values
from rigci.flows.expressions.context import Context, as_template
from rigci.flows.expressions.syntax import (
    INSIDE,
    Node,
    call,
    literal,
    lookup,
    parse,
    parse_condition,
    parse_template,
    spell,
)
from rigci.flows.yamltree import Items, Map
from rigci.importer.findings import Finding, Findings
from rigci.importer.source import (
    Repository,
    UnconvertibleError,
    Where,
    find_key,
    path_of,
    placed,
    word,
)

_PULL = "github.event.pull_request"
_HEAD_REF, _BASE_REF = "run.pr && run.branch || ''", "run.pr && run.base-branch || ''"
_PLANNED = {
    "github.base_ref": _BASE_REF,
    "github.event.after": "run.commit",
    "github.event.before": "run.before",
    "github.event.number": "run.pr",
    "github.event.ref": "(run.event == 'push' || run.event == 'manual') && run.ref || ''",
    "github.event.repository.fork": "false",
    "github.event_name": "case(run.event == 'manual', 'workflow_dispatch', run.event)",
    "github.head_ref": _HEAD_REF,
    "github.ref": "run.ref",
    "github.ref_name": "run.pr && format('{0}/merge', run.pr) || run.tag || run.branch",
    "github.ref_type": "run.tag && 'tag' || 'branch'",
    "github.run_attempt": "'1'",
    "github.server_url": "'https://github.com'",
    "github.sha": "run.commit",
    "github.workflow": "run.flow",
    f"{_PULL}.base.ref": _BASE_REF,
    f"{_PULL}.base.sha": "run.pr && run.base || ''",
    f"{_PULL}.head.ref": _HEAD_REF,
    f"{_PULL}.head.repo.fork": "run.fork",
    f"{_PULL}.head.sha": "run.pr && run.commit || ''",
    f"{_PULL}.labels.*.name": "run.labels",
    f"{_PULL}.number": "run.pr",
}
_IN_GITHUB = "api_url base_ref event_name head_ref job ref ref_name ref_type run_id run_number sha"
VARIABLES = {
    name: name.upper().replace(".", "_")
    for name in (
        *(f"github.{key}" for key in (*_IN_GITHUB.split(), "workflow", "workspace")),
        *(f"runner.{key}" for key in ("arch", "os", "temp", "tool_cache", "workspace")),
    )
}
"""What the worker tells a step in any case."""

_COMMITS = {"github.sha", f"{_PULL}.head.sha"}
_NEVER_THE_ACTION = ("ready_for_review", "converted_to_draft", "closed", "published")
_KEPT = {"needs", "jobs", "job.status", "runner.os", "runner.arch", "runner.temp"}
_NOTHING = Context({})


def outcomes(node: Node) -> set[str]:
    """The contexts that `a && b || c` can give. Any other value is an empty name."""
    if node.kind in ("&&", "||"):
        parts = node.parts[-1:] if node.kind == "&&" else node.parts
        return {name for part in parts for name in outcomes(part)}
    return {".".join(path_of(node))}


def secret_name(written: str) -> str:
    return re.sub(r"\W", "_", written.upper())


class Translator:
    """For one place in a file. `late` says that the worker may finish the expression."""

    def __init__(self, repository: Repository, where: Where, findings: Findings) -> None:
        self.repository, self.where, self.findings = repository, where, findings
        self.line = 1
        self.replaced: dict[str, Mapping[str, str]] = {}
        """By id, the outputs of steps that are gone."""

    def note(self, what: str) -> None:
        self.findings.notes.append(Finding(self.where.source.path, self.line, what))

    def value(self, written: Any, *, late: bool = False) -> Any:
        """A copy of any part of a file."""
        if isinstance(written, Map):
            return placed({k: self.value(v, late=late) for k, v in written.items()}, written.lines)
        if isinstance(written, Items):
            items = Items(self.value(item, late=late) for item in written)
            items.lines = written.lines
            return items
        return self.text(written, late=late) if OPENING in written else written

    def text(self, written: Any, *, late: bool = False) -> str:
        def replace(found: re.Match[str]) -> str:
            node = self.node(before := parse(found[1]), late=late)
            return found[0] if node == before and not node.known else as_template(node)

        parse_template(text := word(written))
        return INSIDE.sub(replace, text)

    def condition(self, written: Any, *, late: bool = False) -> str:
        node = self.node(before := parse_condition(word(written)), late=late)
        return word(written).strip() if node == before else spell(node)

    def node(self, node: Node, *, late: bool) -> Node:
        if "== 'merge_group'" in (text := spell(node)) and "== 'pull_request'" not in text:
            raise UnconvertibleError(
                "a merge queue's runs have the event `pull_request` in rigci; ask for that"
            )
        return _NOTHING.reduce(self._translate(node, late))

    def _translate(self, node: Node, late: bool) -> Node:
        if path := path_of(node):
            return self._lookup(node, path, late)
        if found := self._idiom(node):
            return found
        return Node(node.kind, node.value, tuple(self._translate(p, late) for p in node.parts))

    def _idiom(self, node: Node) -> Node | None:
        """Where rigci knows the answer to the whole, though not the value of a part."""
        if node.kind == "||" and outcomes(node) == _COMMITS:
            return lookup("run", "commit")
        names = [".".join(path_of(part)) or values.text(part.value) for part in node.parts]
        if (node.kind, *names) in {
            ("!", f"{_PULL}.draft"),
            ("==", f"{_PULL}.draft", "false"),
            ("!=", f"{_PULL}.draft", "true"),
        }:
            self.note("rigci does not tell drafts from other pull requests, so this runs for both")
            return literal(True)
        if node.kind not in ("==", "!="):
            return None
        (name, other), equal = names, node.kind == "=="
        if name == "github.event_name" and node.parts[1].known:
            event = "manual" if other == "workflow_dispatch" else other
            return Node(node.kind, parts=(lookup("run", "event"), literal(event)))
        if name == "github.event.action" and other in _NEVER_THE_ACTION:
            return literal(not equal)
        own = {"github.repository", self.repository.name, f"{_PULL}.base.repo.full_name"}
        if {*names} - own == {f"{_PULL}.head.repo.full_name"}:
            return parse("run.pr > 0 && !run.fork" if equal else "!run.pr || run.fork")
        return None

    def _lookup(self, node: Node, path: tuple[str, ...], late: bool) -> Node:
        name, (context, key, *rest) = ".".join(path), (*path, "")
        if context in _KEPT or name in _KEPT or name in ("matrix", "inputs", "steps"):
            return node
        if name == "github.token" or (context == "secrets" and key):
            secret = "GITHUB_TOKEN" if context == "github" else secret_name(key)
            self.findings.secrets.add(secret)
            return self._variable(name, secret, late)
        if path[:3] == ("github", "event", "inputs") and path[3:]:
            return self._input(path[3], late, as_text=True)
        if context == "inputs":
            return self._input(key, late)
        if context == "env" and key:
            return self._env(node, key, late)
        if context == "matrix":
            names = matrix.written_keys(self.where.matrix)[0]
            return node if names is None or key in map(str.lower, names) else literal(None)
        if context == "steps":
            return self._step(node, key, rest)
        return self._fact(name, late)

    def _step(self, node: Node, key: str, rest: list[str]) -> Node:
        if key not in self.replaced:
            return node
        if rest[0] in ("outcome", "conclusion"):
            return literal("success")
        if rest[0] == "outputs" and rest[1] in self.replaced[key]:
            return parse_template(self.replaced[key][rest[1]])
        raise UnconvertibleError(f"rigci has nothing for {spell(node)}; do without it")

    def _fact(self, name: str, late: bool) -> Node:
        owner, _, repository = self.repository.name.partition("/")
        known = {
            "github.repository": self.repository.name,
            "github.repository_owner": owner,
            "github.event.repository.full_name": self.repository.name,
            "github.event.repository.name": repository,
            "github.event.repository.default_branch": self.repository.default_branch,
        }
        if known.get(name):
            return literal(known[name])
        if name == "github.action_path":
            folder = literal(posixpath.dirname(self.where.source.path))
            return call("format", literal("{0}/{1}"), self._fact("github.workspace", late), folder)
        # A commit in a job's definition would keep its results from serving as a base's.
        if name in _PLANNED and not (late and name == "github.sha"):
            return parse(_PLANNED[name])
        if name in VARIABLES:
            return self._variable(name, VARIABLES[name], late)
        if name in known:
            raise UnconvertibleError(f"git has no remote that tells {name}; add it, or use --repo")
        if name.startswith("vars."):
            raise UnconvertibleError(f"only GitHub knows the value of {name}; write it in `env`")
        raise UnconvertibleError(f"rigci has nothing for {name}; use `run.*`, or an input")

    def _variable(self, name: str, variable: str, late: bool) -> Node:
        if not late:
            raise UnconvertibleError(f"only a running job knows {name}; read it in a step")
        return lookup("env", variable)

    def _env(self, node: Node, key: str, late: bool) -> Node:
        where = self.where
        if late and key.isidentifier() and not find_key(where.step.get("env") or {}, key):
            return node
        if (declared := where.declared(key)) is None:
            return self._variable(spell(node), key, late)
        # What an `env` reads of variables is that of the level around it.
        self.where = where._replace(step={}) if where.step else Where(where.source)
        try:
            if not (where.step or where.job) and "env" in declared.partition(OPENING)[2]:
                raise UnconvertibleError(f"{spell(node)} reads other variables; write its value")
            found = self._translate(parse_template(declared), late)
        finally:
            self.where = where
        return found if found.known or found.value == "format" else _as_text(found)

    def _input(self, key: str, late: bool, *, as_text: bool = False) -> Node:
        source = self.where.source
        if not (name := find_key(source.inputs, key)):
            return literal(None)
        declared, node = source.inputs[name], lookup("inputs", name)
        default, typed = (
            word(declared.get("default")),
            declared.get("type") in ("boolean", "number"),
        )
        if OPENING in default and "inputs" not in default:
            node = Node("||", parts=(node, self._translate(parse_template(default), late)))
        node = _as_text(node) if as_text and typed else node
        events = set(source.triggers)
        if (default or typed) and events - {"workflow_dispatch"} and "workflow_call" not in events:
            # On GitHub, not even a default is there for any other event.
            return call("case", parse("run.event == 'manual'"), node, literal(None))
        return node


def _as_text(node: Node) -> Node:
    return call("format", literal("{0}"), node)
