"""`rigci import`: the workflows of GitHub Actions as flows that pass lint."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rigci.flows import yamltree
from rigci.flows.errors import InputError
from rigci.flows.expressions import OPENING
from rigci.flows.loader import FLOW_FOLDER, SUFFIXES, load_flows
from rigci.flows.reader import MAX_DEPTH
from rigci.flows.yamlfile import read_bytes
from rigci.importer import workflows
from rigci.importer.actions import LIBRARY
from rigci.importer.findings import Finding, Findings
from rigci.importer.source import Repository, Source, UnconvertibleError, Where, listed, possible
from rigci.importer.writing import render

_LINT = re.compile(r"(?m)^(\S.*?):\d+: (jobs\.[\w-]+|[\w-]+)(\S*): (.*)")
_SHIPPED = re.compile(rf"uses: \./({re.escape(LIBRARY)}/[\w-]+\.yml)".encode())


@dataclass(frozen=True, kw_only=True)
class Imported:
    files: dict[str, bytes]
    """By path from the repository's root."""
    jobs: int
    converted: int
    left: list[Finding]
    notes: list[Finding]
    labels: list[str]
    """Those that the jobs ask of workers."""
    secrets: list[str]


def import_workflows(repository: Repository, paths: Sequence[str]) -> Imported:
    """With the workflows and actions that they use. Nothing is written."""
    for path in repository.workflows():  # Any of them may call a chosen one.
        with suppress(InputError):
            repository.read(path)
    return _Import(repository, [repository.read(path) for path in paths]).run()


class _Import:
    def __init__(self, repository: Repository, chosen: list[Source]) -> None:
        self._repository = repository
        self._empty = [source for source in chosen if not source.root]
        self._chosen = [source for source in dict.fromkeys(chosen) if source.root]
        self._refused: dict[str, dict[str, str]] = defaultdict(dict)
        self._done: dict[Source, workflows.Converted] = {}
        self._open: list[Source] = []
        self._names: set[str] = set()
        self._rendered: dict[tuple[Source, str], bytes] = {}

    def run(self) -> Imported:
        """What lint refuses is converted again, as a step that fails with lint's words."""
        while True:
            self._done, self._names = {}, set(self._other_flows)
            for source in self._chosen:
                self._convert(source)
            files = self._files()
            flows = {path: files[path] for path in files if not path.startswith(f"{LIBRARY}/")}
            if not (errors := "\n".join(load_flows(flows, files.get).errors.values())):
                return self._summary(files)
            if not self._learn(errors):
                raise InputError(
                    f"nothing was written, since a flow would not pass lint:\n{errors}"
                )

    def _learn(self, errors: str) -> bool:
        before = repr(self._refused)
        found = _LINT.findall(errors)
        # A job's errors may follow from one further up.
        for path, part, place, why in [one for one in found if "." not in one[1]] or found:
            if place == ".name":
                part = part.replace("jobs.", "names.")
            self._refused[path].setdefault(part, f"as a flow's {part}{place}, {why}")
        return repr(self._refused) != before

    def _convert(self, source: Source) -> Findings:
        if source in self._open or self._open[MAX_DEPTH - 3 :]:
            raise UnconvertibleError(f"{source.path} uses itself, or lies too deep; flatten it")
        if source not in self._done:
            self._open.append(source)
            try:
                self._done[source] = self._converted(source)
            finally:
                self._open.pop()
        return self._done[source].findings

    def _converted(self, source: Source) -> workflows.Converted:
        given = (source, self._repository, self._convert, self._refused[source.target])
        if source not in self._chosen and isinstance(source.root.get("runs"), dict):
            return workflows.action(*given)
        if not (isinstance(jobs := source.root.get("jobs"), dict) and jobs):
            raise InputError(f"{source.path}:1: this is no workflow, since it has no `jobs`")
        return workflows.Workflow(*given).convert(self._name(source))

    def _name(self, source: Source) -> str:
        """Two workflows may share one, and two flows may not."""
        stem, written = PurePosixPath(source.target).stem, source.root.get("name")
        name = " ".join(written.split())[:100] if isinstance(written, str) else ""
        name = name if name and OPENING not in name else stem
        if name in self._names:
            name = f"{name} ({stem})"
        self._names.add(name)
        return name

    @functools.cached_property
    def _other_flows(self) -> list[str]:
        """The names of those that are there already, and stay."""
        names, replaced = [], {PurePosixPath(source.target).name for source in self._chosen}
        for file in (self._repository.root / FLOW_FOLDER).glob("*"):
            with suppress(InputError):
                if file.suffix in SUFFIXES and file.name not in replaced:
                    root = yamltree.parse(read_bytes(file), "")
                    names.append(str((isinstance(root, dict) and root.get("name")) or file.stem))
        return names

    def _files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for source, converted in self._done.items():
            if source.target in files:
                raise InputError(f"two workflows would both become {source.target}; rename one")
            if (key := (source, repr(converted))) not in self._rendered:
                self._rendered[key] = render(converted.tree, source.text).encode()
            files[source.target] = self._rendered[key]
        for path in {one.decode() for data in files.values() for one in _SHIPPED.findall(data)}:
            with suppress(FileNotFoundError):  # Lint then names the step.
                files[path] = (Path(__file__).parent / "lib" / Path(path).name).read_bytes()
        return dict(sorted(files.items()))

    def _summary(self, files: dict[str, bytes]) -> Imported:
        whole = Findings(notes=[Finding(one.path, 1, "this file is empty") for one in self._empty])
        for source, converted in self._done.items():
            whole.add(converted.findings)
            for key, job in converted.tree.get("jobs", {}).items():
                where = Where(source, source.root["jobs"].get(key, {}))
                for label in listed(job.get("runs-on")):
                    whole.labels.update(filter(None, possible(label, where)))
        jobs = [done for one in self._done.values() for done in one.jobs.values()]
        return Imported(
            files=files,
            jobs=len(jobs),
            converted=sum(jobs),
            left=sorted(set(whole.left)),
            notes=sorted(set(whole.notes)),
            labels=sorted(whole.labels),
            secrets=sorted(whole.secrets),
        )
