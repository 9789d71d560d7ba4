"""Reading a flow and the files that it uses, with all that can be checked before it is planned."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rigci.flows import matrix, yamltree
from rigci.flows.errors import InputError
from rigci.flows.expressions import OPENING, find
from rigci.flows.expressions.scope import FLOW, JOB, STEP, Names, Scope
from rigci.flows.expressions.syntax import Use
from rigci.flows.fill import Mistakes, salvage
from rigci.flows.flow import Flow, JobTemplate, Usable
from rigci.flows.layout import MAX_JOBS
from rigci.flows.paths import is_below
from rigci.flows.schema import github
from rigci.flows.schema.flow import FlowFile, StepsFile
from rigci.flows.schema.step import COMMAND_KEYS
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import Document, Mistake, Place, describe, suggest

SUFFIXES = (".yml", ".yaml")
MAX_DEPTH = 10
MAX_FILES = 50
_READS_A_NEED = re.compile(r"\bneeds\s*(?:\.|\[[\s\\']*)([\w-]+)")
_SCRIPT = re.compile(r"\./|\.(?:sh|py)\b|\b(?:python3?|source|make)\b")
_PLAIN = re.compile(r"\s*(?:(?:echo|printf|true|false|exit|test|cat)\b[^;&|`(]*)?")
_ECHO = re.compile(r"""\s*(?:echo|printf)\s+["']?[\w-]+(?:=|<<)[^;&]*""")


def used_path(written: Any) -> str | None:
    """From the repository's root, if the value of a `uses` names a file there."""
    if isinstance(written, str) and written.startswith("./") and written.endswith(SUFFIXES):
        plain = is_below(written) and written.isprintable() and "\\" not in written
        return posixpath.normpath(written) if plain and OPENING not in written else None
    return None


def used_paths(root: Any) -> Iterator[str]:
    holders = [root, *map(_keys, _keys(_keys(root).get("jobs")).values())]
    for section in (*holders[1:], *(step for one in holders for _, step in _steps(one))):
        if path := used_path(section.get("uses")):
            yield path


def _keys(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _steps(holder: Any) -> list[tuple[int, dict[str, Any]]]:
    steps = _keys(holder).get("steps")
    return list(enumerate(map(_keys, steps))) if isinstance(steps, list) else []


class Reader:
    def __init__(self, files: Mapping[str, bytes | None], mistakes: Mistakes) -> None:
        """`files` has those that are used, by path."""
        self._files, self._mistakes = files, mistakes
        self._read: dict[str, tuple[Usable | str | None, int]] = {}
        """Each with the length of the longest chain of files that starts at it."""
        self._chain: list[str] = []
        self._heights: list[int] = []

    def read(self, document: Document) -> Usable | None:
        """A flow, or a list of steps. None if too little of it is valid."""
        self._chain.append(document.source)
        self._heights.append(1)
        root = document.root
        if isinstance(root, dict):
            root = {key: value for key, value in root.items() if not key.startswith("x-")}
        is_steps = "steps" in _keys(root) and "jobs" not in root
        found = self._steps_file(document, root) if is_steps else self._flow(document, root)
        self._read[self._chain.pop()] = (found, self._heights.pop())
        return found

    def _steps_file(self, document: Document, root: Any) -> Usable | None:
        file, mistakes = salvage(document, StepsFile, root)
        self._mistakes.add(document, mistakes)
        used: dict[str, Usable] = {}
        scope = Scope(inputs=_keys(root.get("inputs")), seen=set())
        scope = self._check_steps(document, root, (), scope, used)
        self._mistakes.add(document, scope.check({"outputs": root.get("outputs", "")}, JOB, ()))
        conditional = any("if" in step for _, step in _steps(root))
        if file is None:
            return None
        return Usable(
            inputs=file.inputs,
            outputs=file.outputs,
            used=used,
            conditional=conditional or any(one.conditional for one in used.values()),
            document=document,
        )

    def _flow(self, document: Document, root: Any) -> Flow | None:
        file, mistakes = salvage(document, FlowFile, root)
        self._mistakes.add(document, mistakes)
        if file is None:
            return None
        used: dict[str, Usable] = {}
        bodies = {key: _keys(body) for key, body in root["jobs"].items()}
        for key, body in bodies.items():
            self._use(document, body, ("jobs", key), used, Flow)
        outputs = {key: _outputs(body, used) for key, body in bodies.items()}
        matrices = {
            key: matrix.written_keys(body.get("matrix", "")) for key, body in bodies.items()
        }
        keys = [names for names, _ in matrices.values()]
        top = Scope(
            inputs=_keys(root.get("inputs")),
            matrix=None if None in keys else {key for names in keys for key in names or ()},
            needs=outputs,
            seen=set(),
        )
        self._mistakes.add(document, top.check({key: root.get(key, "") for key in FLOW}, FLOW, ()))
        seen, jobs = set(top.seen), {}
        for key, body in bodies.items():
            names, spelled = matrices[key]
            direct = needs = _needs(body, outputs)
            named = set(_READS_A_NEED.findall(repr(body).lower()))
            if named.difference(map(str.lower, direct)) and len(bodies) <= MAX_JOBS:
                needs = _ancestors(key, bodies, outputs)
            scope = replace(top, matrix=names, spelled=spelled, needs=needs, seen=set(top.seen))
            scope = self._check_steps(document, body, ("jobs", key), scope, used)
            rest = {
                name: value for name, value in body.items() if name not in ("steps", *github.JOB)
            }
            self._mistakes.add(document, scope.check(rest, JOB, ("jobs", key)))
            seen |= scope.seen
            further = [
                k for k in needs if k not in direct and Use("needs", (k.lower(),)) in scope.seen
            ]
            if further:
                waits = ({"job": one, "artifacts": "false"} for one in further)
                body = {**body, "needs": [*_entries(body), *waits]}
            only = file.jobs[key].only if key in file.jobs else tuple(Event)
            reads = frozenset(use.name for use in scope.seen)
            jobs[key] = JobTemplate(key, body, only, reads, len(repr((body, file.env))))
        sections = [one for body in bodies.values() for one in (body, *dict(_steps(body)).values())]
        read = {use.keys[0] for use in seen if use.name == "outputs"}
        return Flow(
            name=file.name or PurePosixPath(document.source.replace("\\", "/")).stem,
            on=file.on,
            inputs=file.inputs,
            outputs=file.outputs,
            env=file.env,
            github=file.github,
            jobs=jobs,
            used=used,
            producers=frozenset(key for key in jobs if not read.isdisjoint(("", key.lower()))),
            reads_event=bool(used)
            or Use("run") in seen
            or any("only" in body or "only" in str(body.get("matrix")) for body in bodies.values()),
            conditional=Use("needs") in seen
            or any("if" in one or any(find(one.get("matrix", ""))) for one in sections)
            or any(one.conditional for one in used.values()),
            document=document,
        )

    def _check_steps(
        self, document: Document, holder: Any, start: Place, scope: Scope, used: dict[str, Usable]
    ) -> Scope:
        """Returns the scope after the last step."""
        for index, step in _steps(holder):
            at = (*start, "steps", index)
            self._use(document, step, at, used, Usable)
            if "uses" in step:
                scope.seen.add(Use("uses"))
            # What an action is given says nothing until the action is replaced.
            if "uses" not in step or used_path(step["uses"]):
                self._mistakes.add(document, scope.check(step, STEP, at))
            if isinstance(name := step.get("id"), str) and name:
                if name.lower() in map(str.lower, scope.steps):
                    mistake = Mistake((*at, "id"), f"an earlier step has the id {name!r} too")
                    self._mistakes.add(document, [mistake])
                outputs = _outputs({"steps": [step], "uses": step.get("uses")}, used)
                scope = replace(scope, steps={**scope.steps, name: outputs})
        return scope

    def _use(
        self,
        document: Document,
        section: Mapping[str, Any],
        at: Place,
        used: dict[str, Usable],
        kind: type[Usable],
    ) -> None:
        if not (isinstance(written := section.get("uses"), str) and written):
            return
        found = self._find(written)
        if isinstance(found, Usable) and type(found) is not kind:
            has, fits = ("steps", "a step") if kind is Flow else ("jobs", "a job")
            found = f"{found.document.source} has `{has}`, so only {fits} can use it"
        if isinstance(found, str):
            self._mistakes.add(document, [Mistake((*at, "uses"), found)])
        elif found:
            used[written] = found
            self._mistakes.add(document, _check_given(found, _keys(section.get("with")), at))

    def _find(self, written: str) -> Usable | str | None:
        """The file, or why it cannot be used. None if its own errors say that."""
        if not (path := used_path(written)):
            if written.startswith((".", "/")) or written.endswith(SUFFIXES):
                return "name a YAML file from the repository's root, as in ./.rigci/lib/set-up.yml"
            return github.NO_ACTIONS
        if path in self._chain:
            cycle = " -> ".join([*self._chain[self._chain.index(path) :], path])
            return f"the files use each other in a cycle, {cycle}; remove one `uses`"
        if path not in self._files:
            return f"a flow may use {MAX_FILES} files in all"
        if (data := self._files[path]) is None:
            return f"there is no file {path} in the repository; paths start at its root"
        if path not in self._read and len(self._chain) < MAX_DEPTH:
            try:
                self.read(Document(path, yamltree.parse(data, path)))
            except InputError as error:
                self._read[path] = (str(error), 1)
        found, height = self._read.get(path, (None, 1))
        if len(self._chain) + height > MAX_DEPTH:
            return f"`uses` is nested too deeply; the limit is {MAX_DEPTH} files, the flow included"
        self._heights[-1] = max(self._heights[-1], height + 1)
        return found


def _check_given(used: Usable, given: Mapping[str, Any], at: Place) -> Iterator[Mistake]:
    source = used.document.source
    for name in given:
        if name not in _keys(used.document.root.get("inputs")):
            remedy = suggest(name, used.inputs, "inputs")
            yield Mistake((*at, "with", name), f"{source} has no input {describe(name)}; {remedy}")
    required = (n for n, one in used.inputs.items() if one.required and one.default is None)
    if missing := ", ".join(repr(name) for name in required if name not in given):
        yield Mistake((*at, "uses"), f"{source} needs the input {missing}; set it under `with`")


def _entries(job: Mapping[str, Any]) -> list[Any]:
    written = job.get("needs", [])
    return written if isinstance(written, list) else [written]


def _ancestors(
    key: str, bodies: Mapping[str, Mapping[str, Any]], outputs: Mapping[str, Names]
) -> Mapping[str, Names]:
    """The outputs of the jobs that it needs, and of those that they need in turn."""
    found, coming = dict[str, Names](), [key]
    while coming:
        own = _needs(bodies.get(name := coming.pop(), {}), outputs)
        if own is outputs and name != key:
            continue  # An expression names its needs, so which they are is not known.
        coming += [other for other in own if other not in found]
        found |= own
    return found


def _needs(job: Mapping[str, Any], outputs: Mapping[str, Names]) -> Mapping[str, Names]:
    names = (one.get("job", "") if isinstance(one, dict) else one for one in _entries(job))
    keys = [str(name).partition(" (")[0] for name in names]
    if any(OPENING in key for key in keys):
        return outputs
    return {key: outputs.get(key) for key in keys if key}


def _outputs(job: Mapping[str, Any], used: Mapping[str, Usable]) -> Names:
    """Those that it declares, or else those that its commands plainly write."""
    if job.get("uses"):
        return file.outputs if (file := used.get(str(job["uses"]))) else None
    if job.get("outputs"):
        return _keys(job["outputs"])
    steps = [step for _, step in _steps(job)]
    commands = "\n".join(str(step.get(key, "")) for step in steps for key in COMMAND_KEYS)
    lines = commands.splitlines()
    writes = [line for line in lines if "_OUTPUT" in line]
    others = [line for line in lines if "_OUTPUT" not in line]
    hidden = any(map(_SCRIPT.search, others)) if writes else not all(map(_PLAIN.fullmatch, others))
    kinds = all("run" in step for step in steps)
    if hidden or not (kinds and steps and all(map(_ECHO.fullmatch, writes))):
        return None
    return list(
        dict.fromkeys(re.findall(r"(?<![\w-])([\w-]++)(?:=|<<)", commands.replace("\\n", " ")))
    )
