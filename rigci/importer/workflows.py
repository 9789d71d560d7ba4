"""A whole workflow as a flow, and a composite action as a list of steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rigci.flows.expressions import OPENING
from rigci.flows.yamlfile import BadValueError
from rigci.flows.yamltree import Blank, Map
from rigci.importer import testinfra
from rigci.importer.expressions import Translator
from rigci.importer.findings import Finding, Findings
from rigci.importer.jobs import DOWNLOADS, UPLOADS, Job, concurrency
from rigci.importer.source import (
    Repository,
    Source,
    UnconvertibleError,
    Where,
    keys,
    listed,
    placed,
    word,
)
from rigci.importer.steps import Convert, Steps, variables

Refused = Mapping[str, str]
"""What lint said of an earlier try, by `jobs.KEY`, `names.KEY` or a top-level key."""

_ON_A_CHANGE = {"opened", "synchronize", "reopened", "ready_for_review", "edited"}
_ON_A_CHANGE |= {"labeled", "unlabeled"}
_INSTEAD = {
    "merge_group": "start it on `pull_request`, which a merge queue runs",
    "pull_request_target": "start it on `pull_request`, where a fork gets no secret",
    "release": "start it on a push of the release's tag",
    "workflow_run": "put the jobs in one flow, and order them with `needs`",
}
_IGNORED = ("name", "on", "jobs", "permissions", "defaults", "run-name")


class Converted(NamedTuple):
    tree: Map
    findings: Findings
    jobs: dict[str, bool]
    """Whether each needs no edit."""


def _inputs(source: Source) -> Map:
    found = {}
    by_event = set(source.triggers) - {"workflow_dispatch", "workflow_call"}
    for name, declared in source.inputs.items():
        own = {k: declared[k] for k in ("description", "default", "options") if k in declared}
        if OPENING in str(own.get("default")):  # It is put in where the input is read.
            del own["default"]
        if declared.get("type") in ("boolean", "number", "choice"):
            own["type"] = declared["type"]
        if declared.get("required") == "true" and source.triggers and not by_event:
            own["required"] = True
        found[name] = placed(own, declared.lines)
    return placed(found, source.inputs.lines)


def _outputs(declared: Any, translator: Translator) -> Map:
    outputs = keys(declared)
    found = {k: translator.text(keys(one).get("value"), late=True) for k, one in outputs.items()}
    return placed(found, outputs.lines)


def action(source: Source, repository: Repository, convert: Convert, refused: Refused) -> Converted:
    findings = Findings()
    translator = Translator(repository, Where(source, source.root["runs"]), findings)
    tree: dict[str, Any] = {"inputs": _inputs(source)}
    try:
        if refused:
            raise UnconvertibleError(next(iter(refused.values())))
        tree["steps"] = list(Steps(translator, convert).convert(source.root["runs"].get("steps")))
        tree["steps"] = tree["steps"] or [{"run": "exit 0"}]
        tree["outputs"] = _outputs(source.root.get("outputs"), translator)
    except BadValueError as error:
        findings = Findings()
        finding = Finding(source.path, source.root.lines["runs"], str(error))
        tree["steps"] = [findings.failing(finding, source.root["runs"])]
        outputs = source.root.get("outputs")
        tree["outputs"] = dict.fromkeys(outputs if isinstance(outputs, dict) else (), "")
    if "GITHUB_ACTION_PATH" in source.text:
        folder = "${{ env.GITHUB_WORKSPACE }}/" + source.path.rpartition("/")[0]
        for step in tree["steps"]:
            step.setdefault("env", {})["GITHUB_ACTION_PATH"] = folder
    kept = {key: tree[key] for key in ("inputs", "outputs", "steps") if tree[key]}
    return Converted(placed(kept, source.root.lines), findings, {})


class Workflow:
    def __init__(
        self, source: Source, repository: Repository, convert: Convert, refused: Refused
    ) -> None:
        self._source, self._repository = source, repository
        self._convert, self._refused = convert, refused
        self._findings = Findings()
        """Of what stands outside the jobs, and so holds for them all."""
        self._translator = Translator(repository, Where(source), self._findings)
        self._failing: list[Map] = []

    def convert(self, name: str) -> Converted:
        root, written = self._source.root, keys(self._source.root["jobs"])
        tree: dict[str, Any] = {"name": name, "github": True}
        for key in dict.fromkeys(("on", "inputs", "outputs", "env", *root)):
            self._translator.line = root.lines.get(key) or root.lines.get("on", 1)
            try:
                tree |= self._section(key)
            except BadValueError as error:
                self._leave(str(error), {key: root[key]} if key in root else {})
        jobs = {key: self._job(key, written) for key in written}
        whole = not self._findings.left
        done = {key: whole and not job.findings.left for key, job in jobs.items()}
        trees: dict[str, Any] = {}
        if self._failing:
            trees["not-converted"] = {"checkout": False, "steps": self._failing}
        if any(testinfra.IMAGE_JOB in job.needs for job in jobs.values()):
            trees[testinfra.IMAGE_JOB] = testinfra.image_job()
        for key, job in jobs.items():
            trees[key] = job.tree(_needs(job, jobs), self._findings.secrets)
        for job in jobs.values():
            self._findings.add(job.findings)
        tree["jobs"] = placed(trees, written.lines)
        kept = {key: value for key, value in tree.items() if value}
        lines = root.lines | {"name": min(root.lines.values())}  # The file's heading stays on top.
        return Converted(placed(kept, lines), self._findings, done)

    def _leave(self, why: str, original: Mapping[str, Any]) -> None:
        finding = Finding(self._source.path, self._translator.line, why)
        self._failing.append(self._findings.failing(finding, original))
        self._failing[-1].lines = {}

    def _section(self, key: str) -> dict[str, Any]:
        source, translator = self._source, self._translator
        if key in self._refused:
            raise UnconvertibleError(self._refused[key])
        if key == "on":
            return {key: self._triggers()}
        if key == "inputs":
            return {key: _inputs(source)}
        if key == "outputs":
            return {key: _outputs(keys(source.triggers.get("workflow_call")).get(key), translator)}
        if key == "env":
            env, name = variables(source.root.get(key), translator), self._repository.name
            return {key: placed(({"GITHUB_REPOSITORY": name} if name else {}) | env, env.lines)}
        if key == "concurrency":
            return {key: concurrency(source.root[key], translator)}
        if key not in _IGNORED:
            raise UnconvertibleError(f"a flow has no `{key}`; do without it")
        return {}

    def _triggers(self) -> Map:
        triggers, found = self._source.triggers, {}
        for event, written in triggers.items():
            self._translator.line = triggers.lines.get(event, self._translator.line)
            kinds = (
                set(map(word, listed(written.get("types")))) if isinstance(written, Map) else set()
            )
            if event == "schedule":
                found[event] = written
            elif event == "push" or (event == "pull_request" and _on_every_change(kinds)):
                filters = {key: one for key, one in keys(written).items() if key != "types"}
                found[event] = placed(filters, keys(written).lines) or Blank()
            elif not (
                event in ("workflow_dispatch", "workflow_call")
                or (event == "merge_group" and "pull_request" in triggers)
            ):
                what = f"`{event}`" + f" ({', '.join(sorted(kinds))})" * bool(kinds)
                instead = _INSTEAD.get(
                    event, "keep that in GitHub Actions, or call `rigci trigger`"
                )
                self._leave(
                    f"rigci starts no flow on {what}; {instead}", {event: written or Blank()}
                )
        return placed(found, triggers.lines)

    def _job(self, key: str, written: Map) -> Job:
        where = Where(self._source, written[key])
        job = Job(where, written.lines[key], self._repository, self._convert)
        try:
            job.convert(named=f"names.{key}" not in self._refused)
        except BadValueError as error:
            job.refuse(str(error), str(next(iter(error.place), "")))
        if why := self._refused.get(f"jobs.{key}"):
            job.keys, job.needs = {}, []
            job.refuse(why)
        return job


def _on_every_change(kinds: set[str]) -> bool:
    return not kinds or ("synchronize" in kinds and kinds <= _ON_A_CHANGE)


def _needs(job: Job, jobs: Mapping[str, Job]) -> list[Any]:
    """On GitHub a job gets only the artifacts that it asks for, but from any job before it."""
    names, wanted = list(job.needs), job.findings.downloads
    for name in names if wanted else ():
        names += [one for one in (jobs[name].needs if name in jobs else ()) if one not in names]
    whole = "" in wanted or "uses" in job.keys
    globs = [UPLOADS] if whole else [f"{UPLOADS}/{name}" for name in sorted(wanted)]
    take = {"artifacts": globs, "into": DOWNLOADS} if wanted else {"artifacts": False}
    uploaders = [name for name in names if name in jobs and jobs[name].findings.uploads]
    kept = [name for name in names if name in job.needs or name in uploaders]
    return [{"job": name, **take} if name in uploaders else name for name in kept]
