"""The server's bare copy of each repository, and the questions asked of it."""

import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from filelock import FileLock

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.git import GitError, git_command, git_environment, run_git
from rigci.flows.loader import FLOW_FOLDER, FlowSet, load_flows
from rigci.flows.yamltree import MAX_FILE_SIZE
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.files.redirects import moved_clone

_FLOW_FILES = 200
_FLOW_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class Commit:
    sha: str
    tree: str
    title: str


@dataclass(frozen=True, kw_only=True)
class Resolved:
    commit: str
    branch: str | None = None
    tag: str | None = None
    pull: int | None = None


class Mirror:
    def __init__(self, path: Path, config: RepoConfig | None) -> None:
        """Without a config, as for a past local run, it can be read but not brought up to date."""
        self.path = path
        self.config = config
        self.authorization: Callable[[], str | None] = lambda: None
        """The value of the Authorization header for a private remote."""
        self.share: Callable[[str, str, str], None] = lambda commit, tip, head: None
        """Is told of each commit that is made here, with its parents."""
        self._fetching = threading.Lock()
        self._fetched: str | None = None
        # What a commit holds never changes.
        self.commit = lru_cache(maxsize=1024)(self._commit)
        self.flows = lru_cache(maxsize=64)(self._flows)
        self.precedes = lru_cache(maxsize=1024)(self._precedes)
        if not path.exists():
            self._create()

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            if not self.path.exists():
                draft = self.path.with_suffix(".new")
                run_git("init", "--quiet", "--bare", "--template=", str(draft))
                # A run's commit must outlive the branch that was pushed over it.
                with (draft / "config").open("a") as settings:
                    settings.write("[gc]\n\tpruneExpire = never\n")
                draft.rename(self.path)

    def run(self, *args: str, stdin: bytes | IO[bytes] = b"", env: Mapping[str, str] = {}) -> bytes:
        try:
            return run_git(f"--git-dir={self.path}", *args, stdin=stdin, env=env, detached=True)
        except GitError as error:
            said = " ".join(str(error).split())
            raise GitError(f"git {args[0]} failed: {said}", error.output) from None

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return self.run(*args, stdin=stdin, env=env).decode(errors="replace").rstrip("\n")

    def remote(self, command: str, *args: str, options: Sequence[str] = ()) -> str:
        """Run a git command that talks to the repository's own address, with its credentials."""
        if self.config is None:
            raise InputError(f"the repository {self.path.stem} is not in the server's config")
        env = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
        header = self.authorization()

        def ask(address: str) -> str:
            # Git would send the header on to wherever a redirect leads.
            settings = {
                "GIT_CONFIG_COUNT": "2",
                "GIT_CONFIG_KEY_0": f"http.{address}.extraHeader",
                "GIT_CONFIG_VALUE_0": f"Authorization: {header}",
                "GIT_CONFIG_KEY_1": f"http.{address}.followRedirects",
                "GIT_CONFIG_VALUE_1": "false",
            }
            return self.git(
                command, *options, "--", address, *args, env=env | settings if header else env
            )

        try:
            return ask(self.config.clone)
        except GitError as error:
            if header and re.search(r"returned error: 30\d", str(error)):
                if moved := moved_clone(self.config.clone, header):
                    return ask(moved)
                raise GitError(
                    f"{error}; it has moved to another host, so correct `clone`"
                ) from None
            if not self.config.is_remote and "not appear to be a git repo" in str(error):
                raise InputError(f"{self.config.clone} is not a git repository") from None
            raise

    def fetch(self) -> dict[str, str]:
        """Bring branches and tags up to date. Returns the commit of each, by full ref name."""
        with self._fetching:
            # Listing is several times quicker than a fetch that finds nothing new.
            if self._fetched is None or _lines(self._fetched) != _lines(self._remote_listing()):
                self._fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                self._fetched = self._listing()
            return _refs(self._fetched)

    def _remote_listing(self) -> str:
        return self.remote("ls-remote", options=["--heads", "--tags"])

    def fetch_pull(self, number: int) -> str:
        """Fetch a pull request, and return its head commit."""
        ref = f"refs/pull/{number}/head"
        try:
            self._fetch(f"+{ref}:{ref}")
        except GitError as error:
            if "couldn't find remote ref" in str(error):
                raise NotFoundError(f"{self.path.stem} has no pull request {number}") from None
            raise
        return self.git("rev-parse", ref)

    def fetch_commit(self, commit: str) -> None:
        """One that no branch or tag reaches: a pull request's, or one that was pushed over."""
        self._fetch(commit)

    def _fetch(self, *refspecs: str) -> None:
        options = ["--quiet", "--prune", "--no-tags", "--update-shallow", "--no-auto-gc"]
        with FileLock(f"{self.path}.lock"):
            self.remote("fetch", *refspecs, options=options)

    def refs(self) -> dict[str, str]:
        """Branches and tags as last fetched."""
        return _refs(self._listing())

    def _listing(self) -> str:
        layout = "%(objectname) %(refname)%0a%(*objectname) %(refname)^{}"
        return self.git("for-each-ref", f"--format={layout}", "refs/heads", "refs/tags")

    def resolve(self, ref: str, refs: Mapping[str, str]) -> Resolved:
        """What a branch, tag, commit, `refs/pull/N/head` or `main~2` names."""
        if pull := re.fullmatch(r"(?:refs/)?pull/(\d{1,9})/head", ref):
            return Resolved(commit=self.fetch_pull(int(pull[1])), pull=int(pull[1]))
        for full in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}"):
            if full in refs:
                _, kind, name = full.split("/", 2)
                if kind == "heads":
                    return Resolved(commit=refs[full], branch=name)
                return Resolved(commit=refs[full], tag=name)
        if re.fullmatch(r"\w[\w./+~^-]{0,300}", ref):
            found = self.git("cat-file", "--batch-check", stdin=f"{ref}^{{commit}}\n".encode())
            if found.split()[1] == "commit":
                return Resolved(commit=found.split()[0])
        raise NotFoundError(f"{self.path.stem} has no branch, tag or commit {ref!r}")

    def is_own(self, commit: str) -> bool:
        """Whether a branch or tag reaches the commit. If none does, it may be a fork's."""
        return not self.git("rev-list", "-n1", commit, "--not", "--branches", "--tags")

    def has(self, commit: str) -> bool:
        try:
            return bool(self.commit(commit))
        except GitError:
            return False

    def among(self, objects: Sequence[str], kind: str = "") -> list[str]:
        """Those of the ids that it has, if they are of that kind."""
        asked = "".join(f"{one}\n" for one in objects).encode()
        answers = self.git("cat-file", "--batch-check", stdin=asked).splitlines() if asked else []
        found = (line.split() for line in answers if not line.endswith(" missing"))
        return [words[0] for words in found if kind in ("", words[1])]

    def take(self, pack: bytes | IO[bytes]) -> None:
        """Add a pack's objects, unless one is malformed or leads to one that is missing."""
        self.run("index-pack", "--stdin", "--fix-thin", "--strict", stdin=pack)

    def merge_base(self, one: str, other: str) -> str | None:
        try:
            return self.git("merge-base", one, other)
        except GitError:
            return None

    def _precedes(self, one: str, other: str) -> bool:
        return one != other and self.merge_base(one, other) == one

    def shallow(self) -> list[str]:
        """The commits at which a shallow clone's history stops."""
        file = self.path / "shallow"
        return file.read_text().split() if file.exists() else []

    def changed_files(self, old: str, new: str) -> list[str]:
        return self.git("diff", "--name-only", "--no-renames", "-z", old, new).split("\0")[:-1]

    def files(self, commit: str) -> dict[str, str]:
        """Each tracked file's mode and object id, by path."""
        entries = self.git("ls-tree", "-r", "-z", commit).split("\0")[:-1]
        return {path: about for about, _, path in (entry.partition("\t") for entry in entries)}

    def read(self, commit: str, path: str) -> bytes | None:
        try:
            return self.run("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def _commit(self, sha: str) -> Commit:
        head, _, message = self.git("cat-file", "commit", sha).partition("\n\n")
        return Commit(sha=sha, tree=head.split(None, 2)[1], title=message.partition("\n")[0][:300])

    def _flows(self, commit: str) -> FlowSet:
        blobs: dict[str, tuple[str, int]] = {}
        for entry in self.git("ls-tree", "-l", "-z", commit, f"{FLOW_FOLDER}/").split("\0")[:-1]:
            about, _, path = entry.partition("\t")
            _, kind, oid, length = about.split()
            if kind == "blob" and path.endswith((".yml", ".yaml")):
                blobs[path] = (oid, int(length))
        if len(blobs) > _FLOW_FILES or sum(size for _, size in blobs.values()) > _FLOW_BYTES:
            raise InputError(
                f"{FLOW_FOLDER}/ may hold {_FLOW_FILES} flow files of {_FLOW_BYTES >> 20} MB in all"
            )
        wanted = "".join(f"{oid}\n" for oid, _ in blobs.values()).encode()
        contents, files = self.run("cat-file", "--batch=", stdin=wanted), {}
        for path, (_, size) in blobs.items():
            files[path], contents = contents[1 : size + 1], contents[size + 2 :]
        return load_flows(files, lambda path: self._read_used(commit, path))

    def _read_used(self, commit: str, path: str) -> bytes | None:
        """One that is too large is not read, and stands as a file that the loader refuses."""
        about = self.git("cat-file", "--batch-check", stdin=f"{commit}:{path}\n".encode()).split()
        if len(about) != 3 or about[1] != "blob":
            return None
        fits = int(about[2]) <= MAX_FILE_SIZE
        return self.run("cat-file", "blob", about[0]) if fits else bytes(MAX_FILE_SIZE + 1)

    def pack(self, commits: Sequence[str], have: Sequence[str], *more: str) -> Iterator[bytes]:
        """The commits and their history, less what the receiver has."""
        revisions = [*commits, *(f"^{sha}" for sha in self.among(have))]
        options = ("--quiet", "--revs", "--stdout", "--delta-base-offset", *more)
        with subprocess.Popen(
            git_command(f"--git-dir={self.path}", "pack-objects", *options),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment(),
            start_new_session=True,
        ) as git:
            assert git.stdin is not None
            assert git.stdout is not None
            git.stdin.write("".join(f"{line}\n" for line in revisions).encode())
            git.stdin.close()
            while chunk := git.stdout.read(1 << 20):
                yield chunk
        if git.returncode:
            raise GitError(f"cannot pack {commits[0]}: the mirror no longer has it")


def _refs(listing: str) -> dict[str, str]:
    """An annotated tag's second line, `NAME^{}`, has the commit that it points to."""
    return {name.removesuffix("^{}"): commit for name, commit in _lines(listing).items()}


def _lines(listing: str) -> dict[str, str]:
    # Not split(), which also cuts at the Unicode spaces that a branch's name may hold.
    pairs = re.findall(r"^([0-9a-f]{40,})[ \t]([^\n]+)$", listing, re.MULTILINE)
    return {name: sha for sha, name in pairs}
