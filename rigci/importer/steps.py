"""The steps of a job or of a composite action."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rigci.flows.expressions import OPENING
from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.syntax import Node, parse, parse_condition, parse_template, spell
from rigci.flows.yamlfile import BadValueError
from rigci.flows.yamltree import Map
from rigci.importer import actions, scripts
from rigci.importer.expressions import Translator
from rigci.importer.findings import Finding, Findings
from rigci.importer.source import (
    Source,
    UnconvertibleError,
    find_key,
    keys,
    listed,
    placed,
    possible,
    word,
)

Convert = Callable[[Source], Findings]
"""Converts a local workflow or action, once."""

_KNOWN = {"name", "id", "if", "run", "uses", "with", "env", "shell", "working-directory"}
_KNOWN |= {"timeout-minutes", "continue-on-error"}
_KINDS = ("run", "test", "pytest", "ctest", "uses")
_BY_SYSTEM = {"bash": "runner.os != 'Windows'", "pwsh": "runner.os == 'Windows'"}
_INTO_THE_HOST = re.compile(r"(\bpip3? (?:install|sync)\b.*?) --(?:system|user)(?![\w-])")


def minutes(written: str) -> str:
    whole, rest = divmod(int(written), 60) if written.isdecimal() else (0, 1)
    return f"{written.strip()}m" if rest else f"{whole}h"


def variables(written: Any, translator: Translator) -> Map:
    if isinstance(written, str) and word(written):
        raise UnconvertibleError("`env` cannot be one expression; name each variable")
    env = keys(written)
    # No shell can read a name such as cache-name. An expression gets the value itself.
    names = [name for name in env if re.fullmatch(r"(?a)[A-Za-z_]\w*", name)]
    for name in env:
        if name not in names and f"env.{name}".lower() not in translator.where.source.text.lower():
            raise UnconvertibleError(f"no variable can be named {name}; set it with `env` in `run`")
    found = {name: translator.value(word(env[name]), late=True) for name in names}
    return placed({k: v for k, v in found.items() if v != f"{OPENING} env.{k} }}}}"}, env.lines)


def inputs_for(used: Source, written: Any, translator: Translator, *, late: bool) -> Map:
    given, lines = {}, {}
    for key, value in (written := keys(written)).items():
        if name := find_key(used.inputs, key):
            default = word(used.inputs[name].get("default"))
            if not word(value) and default and OPENING not in default:
                raise UnconvertibleError(f"an empty `{key}` would take its default; remove that")
            given[name], lines[name] = translator.value(word(value), late=late), written.lines[key]
    return placed(given, lines)


class Steps:
    def __init__(self, translator: Translator, convert: Convert) -> None:
        self._translator, self._convert = translator, convert
        self._findings = translator.findings
        self._where = translator.where
        self._actions: list[Map] = []
        """The steps so far that use one."""

    def convert(self, written: Any) -> Iterator[Map]:
        for raw in map(keys, listed(written)):
            self._translator.where = self._where._replace(step=raw)
            self._translator.line = min(raw.lines.values(), default=self._translator.line)
            try:
                yield from list(self._step(raw))
            except BadValueError as error:
                yield self._failing(raw, error)
            self._actions += [raw] * ("uses" in raw)
        self._translator.where = self._where

    def _failing(self, raw: Map, error: BadValueError, only: str = "") -> Map:
        kept = {"id": raw["id"]} if isinstance(raw.get("id"), str) else {}
        if "msvc-dev-cmd" in str(raw.get("uses")):  # It does nothing on other systems.
            only = _BY_SYSTEM["pwsh"]
        try:
            kept |= self._condition(raw, only)
        except BadValueError:
            kept |= {"if": only} if only else {}
        line = raw.lines.get("uses") or raw.lines.get("run") or self._translator.line
        return self._findings.failing(
            Finding(self._where.source.path, line, str(error)), raw, **kept
        )

    def _condition(self, raw: Map, also: str = "") -> dict[str, str]:
        own = self._translator.condition(raw["if"], late=True) if word(raw.get("if")) else ""
        if own and also:
            own = spell(Node("&&", parts=(parse_condition(own), parse(also))))
        return {"if": own or also} if own or also else {}

    def _step(self, raw: Map) -> Iterator[Map]:
        if unknown := raw.keys() - _KNOWN:
            raise UnconvertibleError(f"a step has no `{min(unknown)}` in rigci; do without it")
        env = self._env(raw)
        if "run" in raw:
            yield from self._run(raw, env)
        elif "uses" not in raw:
            raise UnconvertibleError("this step has neither `run` nor `uses`; give it one")
        elif own := self._use(raw):
            if "uses" in own and word(raw.get("continue-on-error")) not in ("", "false"):
                raise UnconvertibleError(
                    "a step with `uses` has no `continue-on-error`; move that into the used file"
                )
            env.update(own.pop("env", {}))
            yield self._assemble(raw, own, env)
        elif "id" in raw:
            self._translator.replaced.setdefault(word(raw["id"]).lower(), {})

    def _env(self, raw: Map) -> Map:
        self._translator.where = self._where
        try:
            return variables(raw.get("env"), self._translator)
        finally:
            self._translator.where = self._where._replace(step=raw)

    def _assemble(self, raw: Map, own: Mapping[str, Any], env: Map, only: str = "") -> Map:
        step: dict[str, Any] = {}
        if name := " ".join(word(raw.get("name")).split()):
            try:
                step["name"] = self._translator.text(name, late=True)
            except BadValueError:
                step["name"] = name.replace(OPENING, "{{")
            step["name"] = step["name"] if len(step["name"]) <= 200 else name.split("${{")[0][:200]
        step |= {"id": word(raw["id"])} if "id" in raw else {}
        step |= self._condition(raw, only) | dict(own) | ({"env": env} if env else {})
        if limit := self._translator.text(raw.get("timeout-minutes")):
            step["timeout"] = minutes(limit)
        if "uses" not in own and word(raw.get("continue-on-error")) not in ("", "false"):
            step["continue-on-error"] = self._translator.value(raw["continue-on-error"])
        start = raw.lines.get("run") or raw.lines.get("uses", 0)
        lines = dict.fromkeys(_KINDS, start) | raw.lines
        lines["timeout"] = raw.lines.get("timeout-minutes", start)
        return placed(step, {key: line for key, line in lines.items() if line})

    def _use(self, raw: Map) -> actions.Step:
        translator, uses = self._translator, word(raw["uses"])
        if uses.startswith(f"./{actions.LIBRARY}/"):
            return {
                "uses": uses,
                **({"with": translator.value(raw["with"])} if "with" in raw else {}),
            }
        if not uses.startswith("./"):
            return actions.Use(raw, translator).convert()
        used = translator.repository.used(uses)
        if keys(used.root.get("runs")).get("using") != "composite":
            raise UnconvertibleError(f"{uses} is no composite action; write it as a `run` step")
        given, found = inputs_for(used, raw.get("with"), translator, late=True), self._convert(used)
        self._findings.add(found)
        defaults = {name: word(one.get("default")) for name, one in used.inputs.items()}
        texts = {name: "" if OPENING in text else text for name, text in defaults.items()} | given
        fill = Context({"inputs": {name: parse_template(one) for name, one in texts.items()}}).fill
        self._findings.caches += [
            {key: fill(one) if key == "key" else list(map(fill, one)) for key, one in cache.items()}
            for cache in found.caches
        ]
        self._actions += map(keys, listed(used.root["runs"].get("steps")))
        return {"uses": f"./{used.target}", **({"with": given} if given else {})}

    def _default(self, raw: Map, key: str) -> str:
        holders = (self._where.job, self._where.source.root)
        defaults = (keys(keys(one.get("defaults")).get("run")) for one in holders)
        return next((word(one[key]) for one in (raw, *defaults) if word(one.get(key))), "")

    def _shells(self, raw: Map) -> list[str]:
        """Those that may be the default where this step runs."""
        runs_on = self._where.job.get("runs-on")
        labels = [possible(one, self._where) - {""} for one in listed(runs_on)]
        windows = [{text and "windows" in text.lower() for text in texts} for texts in labels]
        systems = ["Windows"] * any(one - {False} for one in windows)
        systems += ["Linux", "macOS"] * ({True} not in windows)
        condition = parse_condition(word(raw.get("if")) or "true")
        able = [
            name
            for name in systems
            if truth(Context({"runner": {"os": name, "arch": parse("env")}}).reduce(condition))
            is not False
        ]
        return sorted({"pwsh" if name == "Windows" else "bash" for name in able or systems})

    def _run(self, raw: Map, env: Map) -> Iterator[Map]:
        translator, script = self._translator, word(raw["run"])
        scripts.check(script, translator)
        if re.search(r"\brm -\w*r.*(GITHUB_WORKSPACE|github\.workspace)[ }\"]*$", script, re.M):
            raise UnconvertibleError("this would delete the checkout, which comes first; remove it")
        if self._given("setup-python", "python-version") is not None:
            script = _INTO_THE_HOST.sub(r"\1", script)  # That Python is a virtual environment.
        named = translator.text(self._default(raw, "shell")).strip()
        forms: dict[str, tuple[str, dict[str, str]] | BadValueError] = {}
        for shell in [named] if named else self._shells(raw):
            try:
                forms[shell] = scripts.translate(script, shell, translator)
            except BadValueError as error:
                forms[shell] = error
        if len(set(map(str, forms.values()))) == 1:
            forms = {"": forms.popitem()[1]}
        elif "id" in raw:
            raise UnconvertibleError("its values need one shell on every system; name the `shell`")
        for shell, form in forms.items():
            if isinstance(form, BadValueError):
                yield self._failing(raw, form, _BY_SYSTEM.get(shell, ""))
            else:
                own = placed(env | form[1], env.lines)
                yield from self._commands(raw, form[0], named, own, _BY_SYSTEM.get(shell, ""))

    def _given(self, action: str, *names: str) -> str | None:
        """The texts that earlier steps may have given to such an action, if there is one."""
        steps = [keys(one.get("with")) for one in self._actions if action in str(one.get("uses"))]
        texts = possible([one.get(name, "") for one in steps for name in names], self._where)
        return " ".join(filter(None, texts)) if steps else None

    def _commands(self, raw: Map, script: str, shell: str, env: Map, only: str) -> Iterator[Map]:
        folder = self._translator.text(self._default(raw, "working-directory"), late=True)
        if ".." in folder.split("/") and not folder.startswith(("/", OPENING)):
            folder = "${{ env.GITHUB_WORKSPACE }}/" + folder
        old_cmake = re.search(
            r"\b3\.1?\d\b", self._given("cmake", "cmake-version", "cmakeVersion") or ""
        )
        old_python = re.search(
            r"\b(2\.7|3\.[0-7])\b", self._given("python", "python-version") or ""
        )
        parts: list[dict[str, Any]] = [{"run": script}]
        if shell in ("", "bash", "sh") and not (old_python or "continue-on-error" in raw):
            alone = bool(raw.keys() & {"id", "if", "timeout-minutes"})
            parts = scripts.as_tests(script, self._where, alone=alone, ctest=not old_cmake)
        for part in parts:
            part |= {"shell": shell} if shell and "ctest" not in part else {}
            part |= {"working-directory": folder} if folder else {}
            step = self._assemble(raw, part, env, only)
            if parts[1:] and part is parts[0] and "name" in step:
                step["name"] = f"Prepare: {step['name']}"[:200]
            yield step
