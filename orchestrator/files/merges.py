"""Merging a change with its target branch in the mirror, with no working tree and no forge."""

import os
import re
from dataclasses import dataclass

from rigci.flows.errors import InputError
from rigci.flows.git import GitError
from rigci.orchestrator.files.mirrors import Mirror

OLDEST_GIT = (2, 38)
GIT_REMEDY = "install git 2.38 or later on the server, or give the repository `test: head`"

# A merge driver is a program that a config defines and a repository's attributes choose. Git reads
# neither here, so it runs nothing of the change's, and every server makes the same merge.
_NO_CONFIG = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True)
class Merge:
    """It has neither where the head holds the tip already, and so is its own merge."""

    commit: str | None = None
    conflicts: tuple[str, ...] = ()


def merge(mirror: Mirror, tip: str, head: str) -> Merge:
    """The same two commits always give the same one. No ref names it; a run that does keeps it."""
    if mirror.merge_base(tip, head) == tip:
        return Merge()
    env = _NO_CONFIG | {"GIT_ATTR_SOURCE": mirror.git("mktree")}
    command = ("merge-tree", "--write-tree", "--name-only", "-z", tip, head)
    try:
        output = mirror.run(*command, env=env)
    except GitError as error:
        if not error.output:
            cause = GIT_REMEDY if "usage:" in str(error) else str(error)
            raise InputError(f"{head[:7]} cannot be merged with {tip[:7]}: {cause}") from None
        return Merge(conflicts=_conflicts(error.output))
    return Merge(commit_onto(mirror, output.decode().partition("\0")[0], tip, head))


def commit_onto(mirror: Mirror, tree: str, tip: str, head: str) -> str:
    times = mirror.git("rev-list", "--no-walk", "--timestamp", tip, head).split()[::2]
    time = min(max(map(int, times)), 2**32 - 1)
    lines = [
        f"tree {tree}",
        *(f"parent {parent}" for parent in (tip, head)),
        *(f"{role} rigci <rigci@localhost> {time} +0000" for role in ("author", "committer")),
        f"\nMerge {head} into {tip}\n",
    ]
    text = "\n".join(lines).encode()
    commit = mirror.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
    mirror.share(commit, tip, head)
    return commit


def _conflicts(output: bytes) -> tuple[str, ...]:
    """After the tree come the files, an empty field, and messages that each start with paths."""
    listing, _, messages = output.decode(errors="replace").partition("\0\0")
    if files := listing.split("\0")[1:]:
        return tuple(files)
    # A conflict of folders, such as one that was split in two, leaves no file in conflict.
    found = re.findall(r"([^\0]+)\0CONFLICT ?\([^\0\n]*\)\0", messages)
    return tuple(dict.fromkeys(found)) or (".",)


def commits_behind(mirror: Mirror, commit: str, tip: str) -> int:
    try:
        return int(mirror.git("rev-list", "--count", f"{commit}..{tip}"))
    except GitError:
        return 0  # The mirror was made anew, and the next look fetches them again.


def line_on_head(mirror: Mirror, tested: str, head: str, path: str, line: int) -> int | None:
    """Where the head has a line of the merge's file. None if only the target branch has it."""
    if tested == head:
        return line
    plain = ("-U0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv")
    try:
        patch = mirror.git("diff", *plain, f"{tested}:{path}", f"{head}:{path}")
    except GitError:
        return None
    shift = 0
    for hunk in _HUNK.finditer(patch):
        start, removed, added = (int(number or 1) for number in hunk.groups())
        # A hunk that removes nothing comes after the line that it names.
        if line < start + (not removed):
            break
        if line < start + removed:
            return None
        shift += added - removed
    return line + shift
