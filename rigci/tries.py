"""Sending a working tree to a farm, as the git objects that the farm lacks."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from rigci.checkout import LocalCheckout, commit_tree, find_flow, git, line, write_tree
from rigci.connection import Connection
from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.tries import LARGEST_TRY, MOST_IDS
from rigci.home import home

_ANCESTORS, _REMOTE_TIPS = 200, 200
_MOST_FLOW_BYTES = 16 << 20


def send(
    http: Connection, checkout: LocalCheckout, flow: str, wish: Mapping[str, Any]
) -> dict[str, Any]:
    """Start a run, and return it. `wish` is a `TryRequest`, but may lack the repository."""
    flow, files = _flow_and_files(checkout, flow)
    if not (head := checkout.head()):
        raise InputError(f"{checkout.root} has no commit yet; `rigci run` takes it as it is")
    with tempfile.TemporaryDirectory(prefix="rigci-try-") as name, ThreadPoolExecutor() as pool:
        # The farm asks its forge for news meanwhile.
        offer = pool.submit(_offer_history, http, checkout, head, wish["repo"])
        _refuse_too_much(checkout)
        scratch = _Scratch(checkout, Path(name))
        tree = write_tree(checkout, Path(name), files, home())
        commit = commit_tree(scratch.git, tree, head)
        repo, pushed = offer.result()
        span = "".join(f"^{one}\n" for one in pushed) + f"{commit}\n"
        objects = scratch.git("rev-list", "--objects-edge", "--stdin", stdin=span.encode())
        request = {**wish, "repo": repo, "flow": flow, "ref": commit}
        request["base"] = wish["base"] and _as_the_farm_knows(checkout, wish["base"])
        lines = objects.split(b"\n")[:-1]
        held = set(_held(http, repo, lines))
        if held:
            # Of several servers, the one that answered need not be the one that gets them.
            with suppress(ConflictError):
                return _start(http, request, scratch.pack([x for x in lines if x[:40] not in held]))
        return _start(http, request, scratch.pack(lines))


def _flow_and_files(checkout: LocalCheckout, name: str) -> tuple[str, Mapping[str, Path | None]]:
    """The farm checks the flow. Loading it here is slow, and only tells which files it needs."""
    file = checkout.root / (path := f".rigci/{name}.yml")
    if re.fullmatch(r"[\w-]+", name) and file.is_file():
        with file.open("rb") as stream:
            if b"uses" not in stream.read(_MOST_FLOW_BYTES):
                return name, {path: file.resolve()}
    chosen = find_flow(checkout, name)
    return chosen.flow.name, chosen.files


class _Scratch:
    """New objects go to a folder of their own, so that the checkout gains none."""

    def __init__(self, checkout: LocalCheckout, folder: Path) -> None:
        self._root, self._objects = checkout.root, folder / "objects"
        (self._objects / "info").mkdir(parents=True)
        (self._objects / "info/alternates").write_bytes(os.fsencode(checkout.common / "objects"))

    def git(self, *args: str, env: Mapping[str, str] = {}, stdin: bytes | IO[bytes] = b"") -> bytes:
        env = {**env, "GIT_OBJECT_DIRECTORY": str(self._objects)}
        return git(self._root, *args, env=env, stdin=stdin)

    def pack(self, lines: Sequence[bytes]) -> bytes:
        """A line that starts with `-` names a commit of the farm's, to send differences from."""
        listing = b"".join(one + b"\n" for one in lines)
        pack = self.git("pack-objects", "--stdout", "-q", "--delta-base-offset", stdin=listing)
        if len(pack) >= LARGEST_TRY:
            raise InputError(f"the changes are over {LARGEST_TRY / 1e9:g} GB; push some of them")
        return pack


def _offer_history(
    http: Connection, checkout: LocalCheckout, head: str, repo: str | None
) -> tuple[str, list[str]]:
    """The repository, and some commits of this checkout that the farm has."""
    newest = (f"--count={_REMOTE_TIPS}", "--sort=-committerdate", "--format=%(objectname)")
    commits = line(git(checkout.root, "rev-list", f"-n{_ANCESTORS}", head)).split()
    commits += line(git(checkout.root, "for-each-ref", *newest, "refs/remotes")).split()
    folder = os.fsencode(checkout.main.name).decode(errors="replace")
    known = _offer(http, repo=repo, folder=folder, commits=commits)
    return known["repo"], known["commits"]


def _held(http: Connection, repo: str, lines: Sequence[bytes]) -> Iterator[bytes]:
    ids = [one[:40].decode() for one in lines if not one.startswith(b"-")]
    for start in range(0, len(ids), MOST_IDS):
        known = _offer(http, repo=repo, objects=ids[start : start + MOST_IDS])
        yield from map(str.encode, known["objects"])


def _offer(http: Connection, **offer: object) -> dict[str, Any]:
    with http.open("POST", "/tries/offer", body=offer) as answer:
        return dict(answer.json())


def _start(http: Connection, request: Mapping[str, Any], pack: bytes) -> dict[str, Any]:
    with http.open("POST", "/tries", body=request, attached=pack) as answer:
        return dict(answer.json())


def _as_the_farm_knows(checkout: LocalCheckout, base: str) -> str:
    """`main` for `origin/main`, and a commit for `HEAD~2`."""
    try:
        commit = checkout.resolve(base)
    except NotFoundError:
        return base
    branch = checkout.branch_named(base)
    return branch if branch and base.endswith(branch) else commit


def _refuse_too_much(checkout: LocalCheckout) -> None:
    """Before git spends minutes on a build folder that is not ignored."""
    sizes, own = {}, home()
    for name in checkout.untracked():
        with suppress(OSError):
            if not (file := checkout.root / name).is_relative_to(own):
                sizes[name] = file.lstat().st_size
    if sum(sizes.values()) >= LARGEST_TRY:
        raise InputError(
            f"the untracked files are over {LARGEST_TRY / 1e9:g} GB, and the largest is "
            f"{max(sizes, key=sizes.__getitem__)}; name in .gitignore what the run does not need"
        )
