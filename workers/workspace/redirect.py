"""In a local run, whatever leads into the user's checkout is led to the job's workspace instead.

Otherwise the base would run the edited code, fail as the change does, and so excuse it.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from rigci.flows.errors import RigciError
from rigci.flows.git import GitError
from rigci.flows.wire.worker import Assignment
from rigci.workers.workspace import rigci_sitecustomize
from rigci.workers.workspace.git import Git
from rigci.workers.workspace.rigci_sitecustomize import Places, within
from rigci.workers.workspace.workdir import Slot

_NOT_CODE = re.compile(r"HOME|USERPROFILE|TMPDIR|TEMP|TMP|XDG_\w+|RIGCI_\w+")
_SITE_FOLDERS = ("lib/python*/*-packages", "Lib/site-packages", "versions/*/lib/python*/*-packages")
_VERSION_FILE = re.compile(r"_*version_*\.py")
"""What setuptools-scm and its like write. It says nothing about the code, so both sides get it."""
_NOT_BUILT = re.compile(r"(?:^|/)(?:\.|__pycache__|tests?/)|\.pyc$")

_KEEPS_THE_HOOK = """\
export PYTHONPATH={hook}"${{PYTHONPATH:+:$PYTHONPATH}}"
"""
_REFUSES_ISOLATION = """\
for word; do case $word in
  -[cm]* | [!-]*) break ;;
  -[WX-]*) ;;
  -*[IE]*) echo "drop $word from python, or it imports your checkout" >> {refusals}; exit 1 ;;
esac; done
"""


class SharedCodeError(RigciError):
    """A commit cannot run on its own code. The remedy comes first, since evidence is cut short."""


@dataclass(frozen=True)
class Survey:
    """The ways into one repository's checkouts that are not in a variable."""

    roots: list[str]
    links: dict[str, list[Path]]
    """By folder of PATH, the programs that are links into a checkout."""
    pythons: dict[str, list[Path]]
    """By folder of PATH, the programs whose Python has a checkout on its search path."""
    built: list[tuple[str, str]]
    """A checkout and a path in it, for each file or folder in a package that git ignores."""


@dataclass
class Checkouts:
    """What a local worker knows of the user's checkouts."""

    tested: set[str] = field(default_factory=set)
    """The commits that the user asked for. Only they may use what git ignores in a checkout."""
    refused: dict[tuple[str, str], str] = field(default_factory=dict)
    """By commit and job, so that the server's further attempts cost nothing."""
    surveys: dict[str, Survey] = field(default_factory=dict)


class Redirect:
    def __init__(
        self,
        known: Checkouts,
        assignment: Assignment,
        slot: Slot,
        environ: Mapping[str, str],
        git: Git,
    ) -> None:
        if not assignment.experiment:
            known.tested.add(assignment.tested)
        if assignment.origin not in known.surveys:
            known.surveys[assignment.origin] = _survey(assignment, slot, environ, git)
        self._known, self._survey = known, known.surveys[assignment.origin]
        self._job, self._workspace = assignment.spec.job, slot.workspace
        self._inputs = assignment.spec.inputs
        self._key = (assignment.tested, self._job.name)
        self._own = assignment.tested in known.tested
        self._apart = [str(slot.workdir.path)]
        self._places = Places(self._survey.roots, str(slot.workspace), self._apart)
        roots = "|".join(map(re.escape, self._survey.roots)) or "(?!)"
        self._mention = re.compile(rf"(?:{roots})(?:[/\\][^\s:;,'\"]*|(?![\w.-]))")
        self._folder = slot.scratch / "redirect"
        self._refusals = self._folder / "refusals"
        self.hook = str(self._folder / "python") if self._survey.roots else ""
        """The folder that must be on PYTHONPATH."""

    def prepare(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Call it on the filled workspace. Returns the job's variables."""
        if not self.hook:
            return dict(environ)
        if not self._own:
            self._refuse_known_leaks()
        Path(self.hook).mkdir(parents=True)
        shutil.copyfile(rigci_sitecustomize.__file__, Path(self.hook, "sitecustomize.py"))
        settings = {
            "roots": self._survey.roots,
            "workspace": str(self._workspace),
            "apart": self._apart,
            "own": self._own,
            "unbuilt": dict(self._bring_built_files()),
            "refusals": str(self._refusals),
        }
        Path(self.hook, "redirect.json").write_text(json.dumps(settings))
        return {
            name: value
            if _NOT_CODE.fullmatch(name)
            else os.pathsep.join(
                led for entry in value.split(os.pathsep) for led in self._lead(name, entry)
            )
            for name, value in environ.items()
        }

    def check(self) -> None:
        """Call it after the steps, whose results say nothing if they were refused some code."""
        if self._refusals.exists():
            why = self._refusals.read_text("utf-8", "replace").partition("\n")[0]
            raise SharedCodeError(self._known.refused.setdefault(self._key, why))

    def _refuse_known_leaks(self) -> None:
        if why := self._known.refused.get(self._key):
            raise SharedCodeError(why)
        texts = [*self._job.env.values(), *self._inputs.values()]
        for step in self._job.steps:
            texts += [step.command, step.working_directory or "", *step.args, *step.env.values()]
        for path in self._mention.findall("\n".join(texts)):
            if self._places.twin(path):
                raise SharedCodeError(f"use $RIGCI_WORKSPACE in the flow, in place of {path}")

    def _lead(self, name: str, entry: str) -> Iterator[str]:
        """What stands for one entry of a variable."""
        if name == "PATH" and (entry in self._survey.links or entry in self._survey.pythons):
            yield self._stand_ins(entry)
        twin = self._places.twin(entry)
        if twin and name.endswith("PATH"):
            yield from [twin, entry] if self._own else [twin]
        else:
            yield self._instead_of(entry) if twin else self._mention.sub(self._replace, entry)

    def _replace(self, found: re.Match[str]) -> str:
        return self._instead_of(found[0])

    def _instead_of(self, path: str) -> str:
        twin = self._places.twin(path)
        return twin if twin and (os.path.exists(twin) or not self._own) else path

    def _stand_ins(self, entry: str) -> str:
        """Scripts that go before a folder of PATH. A command may set a PYTHONPATH of its own."""
        known = [*self._survey.links, *self._survey.pythons]
        folder = self._folder / f"bin-{known.index(entry)}"
        folder.mkdir(exist_ok=True)
        for program in (*self._survey.links.get(entry, ()), *self._survey.pythons.get(entry, ())):
            lines = ["#!/bin/sh\n", _KEEPS_THE_HOOK.format(hook=shlex.quote(self.hook))]
            if program.name.startswith("python") and not self._own:
                lines.append(_REFUSES_ISOLATION.format(refusals=shlex.quote(str(self._refusals))))
            lines.append(f'exec {shlex.quote(self._instead_of(str(program)))} "$@"\n')
            (folder / program.name).write_bytes(os.fsencode("".join(lines)))
            (folder / program.name).chmod(0o755)
        return str(folder)

    def _bring_built_files(self) -> Iterator[tuple[str, str]]:
        """Copy in those that this commit may use, and yield the others by their module's place."""
        for root, name in self._survey.built:
            source, copy = Path(root, name), self._workspace / name
            if os.path.lexists(copy) or not (copy.parent.is_dir() and source.exists()):
                continue
            if not (self._own or _VERSION_FILE.fullmatch(copy.name)):
                yield str(copy.with_name(copy.name.partition(".")[0])), name
            elif source.is_dir():
                shutil.copytree(source, copy, symlinks=True)
            elif source.is_file():
                shutil.copy2(source, copy)


def _survey(assignment: Assignment, slot: Slot, environ: Mapping[str, str], git: Git) -> Survey:
    roots = _worktrees(assignment, git)
    places = Places(roots, str(slot.workspace), [str(slot.workdir.path)])
    entries = [one for one in environ.get("PATH", "").split(os.pathsep) if os.path.isabs(one)]
    imported = _holding(roots, environ.get("PYTHONPATH", "").split(os.pathsep))
    for root in roots:
        for mark in Path(root).glob("*/pyvenv.cfg"):
            imported |= _installed(mark.parent, roots)
    links, pythons = {}, {}

    @cache  # /bin is often /usr/bin, which has hundreds of links.
    def links_into_checkouts(folder: str) -> list[str]:
        with os.scandir(folder) as files:
            return [file.name for file in files if file.is_symlink() and places.twin(file.path)]

    for entry in dict.fromkeys(entries) if roots else ():
        installed = _installed(Path(entry).parent, roots)
        imported |= installed
        with suppress(OSError):
            if os.name == "posix" and not places.twin(entry):
                names = links_into_checkouts(os.path.realpath(entry))
                links[entry] = [Path(entry, name) for name in names]
            if os.name == "posix" and installed:
                pythons[entry] = list(filter(_is_python, Path(entry).iterdir()))
    return Survey(
        roots,
        {entry: files for entry, files in links.items() if files},
        {entry: files for entry, files in pythons.items() if files},
        [(root, name) for root in sorted(imported) for name in _built(Path(root), git)],
    )


def _worktrees(assignment: Assignment, git: Git) -> list[str]:
    """For a farm's run that is repeated here, those of the current folder, if it is a clone."""
    home = Path(assignment.origin)
    try:
        if not (home.is_absolute() and (home / ".git").exists()):
            here = (Path.cwd(), *Path.cwd().parents)
            home = next(folder for folder in here if (folder / ".git").exists())
            name = re.escape(assignment.folder)
            if not re.search(rf"[/:]{name}(\.git)?/? ", git(home, "remote", "--verbose")):
                return []
        records = git(home, "worktree", "list", "--porcelain").split("\n")
    except (StopIteration, GitError):
        return []
    listed = [line.removeprefix("worktree ") for line in records if line.startswith("worktree ")]
    return list(dict.fromkeys(os.path.realpath(root) for root in (str(home), *listed)))


def _installed(prefix: Path, roots: list[str]) -> set[str]:
    """The checkouts that are installed, in any way, in the Python environment at `prefix`."""
    named = []
    for folder in (folder for pattern in _SITE_FOLDERS for folder in prefix.glob(pattern)):
        for pattern in ("*.pth", "*.dist-info/direct_url.json"):
            for file in folder.glob(pattern):
                with suppress(OSError):
                    named += re.split(r'[\r\n"]', os.fsdecode(file.read_bytes()))
    places = (unquote(one.removeprefix("file://")) for one in named)
    return _holding(roots, places)


def _holding(roots: list[str], places: Iterable[str]) -> set[str]:
    paths = [os.path.realpath(place) for place in places if os.path.isabs(place)]
    return {root for root in roots if any(within(path, root) for path in paths)}


def _is_python(program: Path) -> bool:
    if not (program.is_file() and os.access(program, os.R_OK | os.X_OK)):
        return False
    with program.open("rb") as opened:
        start = opened.read(500)
    is_script = start.startswith(b"#!") and b"python" in start
    return is_script or bool(re.fullmatch(r"python[\d.]*", program.name))


def _built(root: Path, git: Git) -> Iterator[str]:
    listing = git(
        root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    for name in listing.split("\0")[:-1]:
        in_package = any((root / up / "__init__.py").exists() for up in Path(name).parents[:-1])
        if in_package and not _NOT_BUILT.search(name):
            yield name.removesuffix("/")
