"""One job of a workflow."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rigci.flows.expressions import OPENING
from rigci.flows.expressions.scope import FIXED
from rigci.flows.expressions.syntax import parse_condition, parse_template, spell, uses
from rigci.flows.resolve import is_explicit
from rigci.flows.yamlfile import BadValueError
from rigci.flows.yamltree import Map
from rigci.importer import testinfra
from rigci.importer.expressions import Translator, secret_name
from rigci.importer.findings import Finding, Findings
from rigci.importer.source import Repository, UnconvertibleError, Where, keys, listed, placed, word
from rigci.importer.steps import Convert, Steps, inputs_for, minutes, variables

UPLOADS, DOWNLOADS = ".uploads", ".downloads"
"""Folders of the workspace that hold artifacts by their names on GitHub."""

_ORDER = (
    *("name", "needs", "if", "runs-on", "container", "timeout", "unstable", "concurrency"),
    *("matrix", "checkout", "secrets", "env", "cache", "outputs", "uses", "with", "steps"),
    "artifacts",
)
_FORMERLY = {"timeout": "timeout-minutes", "unstable": "continue-on-error", "matrix": "strategy"}
_ELSEWHERE = ("name", "needs", "steps", "uses", "with", "secrets", "defaults", "permissions")
_LACKING = {
    "services": "rigci starts no `services`; start each in a `run` step",
    "environment": (
        "rigci has no `environment` to guard a job; "
        "limit its secrets to branches or tags in the server's config"
    ),
}


def concurrency(written: Any, translator: Translator) -> Any:
    group = written.get("group") if isinstance(written, Map) else written
    text = translator.text(
        re.sub(r"\bgithub\.run_(id|number)\b", "github.sha", word(group)).strip()
    )
    if "github.run_" in word(group):
        translator.note("a group cannot read a run's number, so runs of one commit share it")
    if not isinstance(written, Map):
        return text
    rest = placed({key: one for key, one in written.items() if key != "group"}, written.lines)
    return placed({"group": text, **translator.value(rest)}, written.lines)


class Job:
    def __init__(self, where: Where, line: int, repository: Repository, convert: Convert) -> None:
        self.findings, self.needs = Findings(), list[str]()
        self.keys: dict[str, Any] = {}
        self._translator = Translator(repository, where, self.findings)
        self._convert, self._line = convert, line
        self._lines: dict[str, int] = {}
        self._failing: list[Map] = []

    def convert(self, *, named: bool) -> None:
        """Raises BadValueError if too little of it is left to keep."""
        translator = self._translator
        raw, translator.line = keys(translator.where.job), self._line
        self.needs, self._lines = list(map(word, listed(raw.get("needs")))), raw.lines
        if testinfra.WRAPPER.match(word(raw.get("uses"))):
            raw, built = testinfra.spell_out(translator.where, translator.repository)
            translator.where = translator.where._replace(job=raw)
            self.needs += [testinfra.IMAGE_JOB] * built
        self._lines = raw.lines | {k: raw.lines[old] for k, old in _FORMERLY.items() if old in raw}
        with suppress(BadValueError):
            name = translator.text(" ".join(word(raw.get("name")).split()))
            if named and all(use.name in FIXED for use in uses(parse_template(name))):
                self.keys["name"] = name
        if "uses" in raw:
            self._use(raw)
        else:
            self.keys["timeout"] = "6h"
            steps = list(Steps(translator, self._convert).convert(raw.get("steps")))
        for key in [key for key in raw if key not in _ELSEWHERE]:
            translator.line = raw.lines.get(key, self._line)
            self._key(raw, key)
        if "if" in raw and "if" not in self.keys and self.keys.pop("unstable", None):
            why = "without its `if`, the jobs that need this one would run; add `unstable` after it"
            self._leave(why, raw, "continue-on-error")
        if "uses" not in raw:
            self._finish(steps)

    def _key(self, raw: Map, key: str) -> None:
        translator = self._translator
        converters: dict[str, Callable[[Any], dict[str, Any]]] = {
            "if": lambda one: {"if": translator.condition(one)},
            "runs-on": self._labels,
            "container": self._container,
            "timeout-minutes": lambda one: {"timeout": minutes(translator.text(one))},
            "continue-on-error": lambda one: {"unstable": translator.value(one)},
            "concurrency": lambda one: {"concurrency": concurrency(one, translator)},
            "strategy": self._strategy,
            "env": lambda one: {"env": self._env(one)},
            "outputs": lambda one: {"outputs": translator.value(keys(one), late=True)},
        }
        try:
            if key not in converters:
                raise UnconvertibleError(_LACKING.get(key, f"a job has no `{key}` in rigci"))
            self.keys |= converters[key](raw[key])
        except BadValueError as error:
            if "uses" in raw or (key == "strategy" and "max-parallel" not in str(error)):
                raise BadValueError(str(error), key) from None
            why = "this job has lost its `if`, since " * (key == "if") + str(error)
            self._leave(why, raw, key)

    def _leave(self, why: str, raw: Map, key: str) -> None:
        finding = Finding(self._translator.where.source.path, raw.lines.get(key, self._line), why)
        self._failing.append(self.findings.failing(finding, {key: raw[key]}))
        self._failing[-1].lines = {}

    def _env(self, written: Any) -> Map:
        env = variables(written, self._translator)
        return placed(self.keys.get("env", {}) | env, env.lines)

    def _labels(self, written: Any) -> dict[str, Any]:
        if isinstance(written, Map):
            written = [*listed(written.get("group")), *listed(written.get("labels"))]
        labels = [self._translator.text(one).strip() for one in listed(written)]
        return {"runs-on": [label for label in labels if label != "self-hosted"]}

    def _container(self, written: Any) -> dict[str, Any]:
        own = written if isinstance(written, Map) else {"image": written}
        self.keys["container"] = self._translator.text(own.get("image")).strip()
        self.findings.labels.add("sudo")  # On GitHub, its steps may change the image's files.
        if other := own.keys() - {"image", "env"}:
            raise UnconvertibleError(
                f"a container has no `{min(other)}` in rigci; set that up on the workers"
            )
        return {"env": self._env(own.get("env"))}

    def _strategy(self, written: Any) -> dict[str, Any]:
        strategy = keys(written)
        if "matrix" in strategy:
            self.keys["matrix"] = self._translator.value(strategy["matrix"])
        if strategy.get("max-parallel") == "1":
            raise UnconvertibleError("rigci has no `max-parallel`; use a worker with one slot")
        if "max-parallel" in strategy:
            self._translator.note("rigci has no `max-parallel`; the workers' slots set the limit")
        return {}

    def _use(self, raw: Map) -> None:
        translator, uses = self._translator, word(raw["uses"])
        if not uses.startswith("./"):
            raise UnconvertibleError(
                f"{uses.partition('@')[0]} is not in this repository; copy it, and import again",
                "uses",
            )
        used = translator.repository.used(uses)
        self.keys["uses"] = f"./{used.target}"
        self.keys["with"] = inputs_for(used, raw.get("with"), translator, late=False)
        self.findings.add(self._convert(used))
        if raw.get("secrets") != "inherit":
            for name, value in keys(raw.get("secrets")).items():
                own = f"{OPENING}secrets.{secret_name(name)}}}}}".lower()
                if word(value).replace(" ", "").lower() != own:
                    raise UnconvertibleError(
                        f"a secret keeps its name, so {name} must have the same in both files",
                        "secrets",
                    )

    def _finish(self, steps: list[Map]) -> None:
        findings = self.findings
        labels = [*self.keys.get("runs-on", ()), *sorted(findings.labels)]
        self.keys["runs-on"] = labels[0] if len(labels) == 1 else labels
        if findings.submodules:
            self.keys["checkout"] = {
                "submodules": findings.submodules == "true" or findings.submodules
            }
        elif not findings.checkout:
            self.keys["checkout"] = False
        self.keys["cache"] = findings.caches
        if self._failing:
            self._hold_back(steps)
        self.keys["steps"] = [*self._failing, *steps] or [{"run": "exit 0"}]
        self.keys["artifacts"] = UPLOADS * findings.uploads

    def _hold_back(self, steps: list[Map]) -> None:
        """What the job has lost may have guarded it, so none of its steps may outlast that."""
        for step in steps:
            if is_explicit(step.get("if")):
                self._failing[0]["id"] = "not-converted"
                own = spell(parse_condition(step["if"]))
                mended = "steps.not-converted.outcome == 'success'"
                step["if"] = spell(parse_condition(f"({own}) && {mended}"))

    def refuse(self, why: str, key: str = "") -> None:
        """Nothing of it is kept but its place among the others."""
        where = self._translator.where
        finding = Finding(where.source.path, self._lines.get(key, self._line), why)
        self.findings = Findings()
        original = where.job if isinstance(where.job, Map) else {}
        step = self.findings.failing(finding, original)
        step.lines = {}
        self.keys = {key: self.keys[key] for key in ("if",) if key in self.keys}
        self.keys |= {"checkout": False, "steps": [step]}
        self.needs = [name for name in self.needs if name != testinfra.IMAGE_JOB]

    def tree(self, needs: list[Any], secrets: set[str]) -> Map:
        own = self.keys | {"needs": needs[0] if len(needs) == 1 else needs}
        own["secrets"] = sorted(self.findings.secrets | secrets)
        kept = {key: own[key] for key in _ORDER if own.get(key) or own.get(key) is False}
        return placed(kept, self._lines)
