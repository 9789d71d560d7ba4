"""Getting the code of a local run into the local mirror: a working tree, or an earlier run's."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from flows.errors import ConflictError, NotFoundError
from flows.request import RunOptions
from flows.status import Event
from orchestrator.config.server import RepoConfig
from orchestrator.farm import Farm
from orchestrator.mirrors import Mirror
from orchestrator.reports.wording import printable
from orchestrator.scheduling.starting import against, approve
from orchestrator.store.records import Origin
from rigci import registry
from rigci.checkout import Checkout, git
from rigci.client import Client, Json
from rigci.connect import farm_url
from rigci.home import user
from rigci.localflow import LocalFlow
from rigci.output import note
from rigci.snapshot import copy_commit, snapshot
from rigci.transport import Transport


@dataclass(frozen=True)
class Source:
    """A run that is ready to start, since the mirror has its commit."""

    origin: Origin
    flow: str
    options: RunOptions
    virtual: Sequence[str] = ()
    """The SoCs of the virtual devices to use if none is asked for."""


def working_tree(
    farm: Farm, checkout: Checkout, chosen: LocalFlow, options: RunOptions | None, base: str | None
) -> Source:
    main = checkout.main
    repo = _add_repository(farm, identity=str(checkout.common), name=main.name, origin=str(main))
    mirror = farm.mirror(repo)
    with _writing(mirror):
        commit = snapshot(checkout, mirror.path, replace=chosen.files, without=farm.config.data)
    for submodule in checkout.edited_submodules():
        note(f"warning: uncommitted changes in the submodule {submodule} are not in this run")
    for folder in checkout.untracked_repositories():
        if not (checkout.root / folder).is_relative_to(farm.config.data):
            note(f"warning: {folder} is a git repository of its own, and is not in this run")
    origin = Origin(
        repo=repo,
        commit=commit,
        actor=user(),
        branch=checkout.branch(),
        snapshot=commit != checkout.head(),
    )
    if base is not None:
        origin = _against(mirror, origin, checkout, base)
    return Source(origin, chosen.flow.name, options or RunOptions())


def earlier_run(
    farm: Farm, local: Client, run_id: int, flow: str | None, options: RunOptions, base: str | None
) -> Source:
    """What a run had: on the farm at `RIGCI_URL`, or without one among the local runs."""
    if url := farm_url():
        with Client(url) as client:
            run = client.run(run_id)
        _refuse_unapproved(run)
        repo = _download(farm, url, run)
        if run["fork"]:
            # It stays a fork's code here too, so it gets no secret and little of the environment.
            with farm.write() as db:
                approve(farm, db, repo, run["commit"], user())
    else:
        run = _local_run(local, run_id)
        repo = run["repo"]
    origin = Origin(
        repo=repo,
        actor=user(),
        event=Event(run["event"]),
        target=run["base"],
        fork=run["fork"],
        # Its results say nothing about the branch as it is here.
        snapshot=True,
        **{key: run[key] for key in ("commit", "branch", "tag", "pr", "base", "base_branch")},
    )
    if base is not None:
        origin = _against(farm.mirror(repo), origin, Checkout.find(Path.cwd()), base)
    flows = farm.mirror(repo).flows(origin.commit)
    name = flows.find(flow or run["flow"]).name
    if name == run["flow"]:
        options = options.model_copy(update={"inputs": run["inputs"] | options.inputs})
    return Source(origin, name, options, virtual_socs(run))


def virtual_socs(run: Json) -> list[str]:
    """The SoC of each virtual device that a run used."""
    attempts = (attempt for job in run["jobs"] for attempt in job["attempts"])
    return list({each["device"]: each["soc"] for each in attempts if each["virtual"]}.values())


def _against(mirror: Mirror, origin: Origin, checkout: Checkout, base: str) -> Origin:
    target = checkout.resolve(base)
    with _writing(mirror):
        copy_commit(checkout, mirror.path, target)
    return against(mirror, origin, target, base, checkout.branch_named(base))


def _local_run(local: Client, run_id: int) -> Json:
    try:
        return local.run(run_id)
    except NotFoundError:
        # The command was most likely copied from a pull request's comment.
        raise NotFoundError(
            f"there is no local run {run_id}; for a farm's run, set RIGCI_URL and RIGCI_TOKEN"
        ) from None


def _refuse_unapproved(run: Json) -> None:
    if run["fork"] and not any(job["attempts"] for job in run["jobs"]):
        raise ConflictError(
            f"run {run['id']} is a fork's code that the farm has not run; approve it there first"
        )


def _download(farm: Farm, url: str, run: Json) -> str:
    """Copy the run's commit and base from the farm. Returns the repository's local name."""
    transport = Transport(url, os.environ.get("RIGCI_TOKEN"))
    with closing(transport), transport.open("GET", f"/runs/{run['id']}/source") as answer:
        origin = unquote(answer.headers["X-Rigci-Origin"])
        identity = f"{transport.url} {run['repo']}"
        repo = _add_repository(farm, identity=identity, name=run["repo"], origin=origin)
        mirror = farm.mirror(repo)
        refs = {f"refs/local/{commit}": commit for commit in (run["commit"], run["base"]) if commit}
        with _writing(mirror):
            if len(mirror.git("for-each-ref", *refs).splitlines()) < len(refs):
                _unpack(mirror, answer.iter_content(1 << 20))
                if boundaries := answer.headers.get("X-Rigci-Shallow", "").split():
                    lines = sorted({*mirror.shallow(), *boundaries})
                    (mirror.path / "shallow").write_text("\n".join([*lines, ""]))
                for ref, commit in refs.items():
                    mirror.git("update-ref", ref, commit)
    return repo


def _unpack(mirror: Mirror, chunks: Iterable[bytes]) -> None:
    with tempfile.TemporaryFile(dir=mirror.path) as pack:
        pack.writelines(chunks)
        pack.seek(0)
        git(mirror.path, "index-pack", "--stdin", stdin=pack)


def _add_repository(farm: Farm, *, identity: str, name: str, origin: str) -> str:
    origin = printable(origin)  # A folder's name need not be text, and this is sent as JSON.
    repo = registry.register(farm.config.data, identity=identity, name=name, origin=origin)
    farm.config.repos[repo] = RepoConfig(clone=origin)
    return repo


def _writing(mirror: Mirror) -> FileLock:
    return FileLock(f"{mirror.path}.lock")
