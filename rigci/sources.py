"""Getting the code of a local run into the local mirror: a working tree, or an earlier run's."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from rigci.checkout import LocalCheckout, LocalFlow, copy_commit, drop_other_tags, git, snapshot
from rigci.client import Client, Json
from rigci.connection import Connection
from rigci.flows.errors import ConflictError, NotFoundError
from rigci.flows.wire.spec import RunOptions
from rigci.flows.wire.status import Event, Reason
from rigci.home import farm_url, home, register, user
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.reports.run import stamp
from rigci.orchestrator.reports.wording import one_line, printable
from rigci.orchestrator.runs.create import against, approve
from rigci.output import note

_NAME_THE_FARM = "for a farm's run, set RIGCI_URL and RIGCI_TOKEN"


@dataclass(frozen=True)
class Source:
    """A run that is ready to start, since the mirror has its commit."""

    origin: Origin
    flow: str
    options: RunOptions
    virtual: Sequence[str] = ()
    """The SoCs of the virtual devices to use if none is asked for."""


def working_tree(
    farm: Farm,
    checkout: LocalCheckout,
    chosen: LocalFlow,
    options: RunOptions | None,
    base: str | None,
) -> Source:
    main = checkout.main
    repo = _add_repository(farm, identity=str(checkout.common), name=main.name, origin=str(main))
    mirror = farm.mirror(repo)
    with _writing(mirror):
        commit = snapshot(checkout, mirror.path, replace=chosen.files, without=farm.config.data)
    checkout.warn_of_omissions(farm.config.data)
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
    farm: Farm,
    local: Client,
    run_id: int,
    stamp: str | None,
    flow: str | None,
    options: RunOptions,
    base: str | None,
) -> Source:
    """What a run had, on the farm at `RIGCI_URL` or among the local runs."""
    run, url = _find_run(local, run_id, stamp)
    run.setdefault("tested", run["commit"])  # A farm at 0.1.0 does not say.
    if run["reason"] == Reason.MERGE_CONFLICT:
        raise ConflictError(f"run {run_id} tested nothing: {one_line(run['message'])}")
    if url:
        _refuse_unapproved(run)
        repo = _download(farm, url, run)
        if run.get("tried_by") and run["tried_by"] != _own_name(url):
            run["fork"] = True  # Nobody has reviewed it, and its sender need not be able to push.
        if run["fork"]:
            # It stays a fork's code here too, so it gets no secret and little of the environment.
            with farm.write() as db:
                approve(farm, db, repo, run["commit"], user())
    else:
        if flow and not stamp:
            _refuse_a_farms_command(run, flow, options)
        repo = run["repo"]
    origin = Origin(
        repo=repo,
        actor=user(),
        event=Event(run["event"]),
        target=run["base"],
        merge=run["tested"] if run["tested"] != run["commit"] else None,
        fork=run["fork"],
        snapshot=True,
        replay=True,
        labels=tuple(run.get("labels", ())),
        since=run.get("since"),
        **{key: run[key] for key in ("commit", "branch", "tag", "pr", "base", "base_branch")},
    )
    if base in {one.get("against") for job in run["jobs"] for one in job["metrics"]} - {None}:
        origin = against(farm.mirror(repo), origin, str(base), str(base), None)
    elif base is not None:
        origin = _against(farm.mirror(repo), origin, LocalCheckout.find(Path.cwd()), base)
    flows = farm.mirror(repo).flows(origin.tested)
    chosen = flows.find(flow or run["flow"])
    if chosen.name == run["flow"]:
        # A default is left to each commit, since a change to it is part of the change.
        defaults = {name: declared.fallback for name, declared in chosen.inputs.items()}
        given = {name: val for name, val in run["inputs"].items() if val != defaults.get(name)}
        options = options.model_copy(update={"inputs": given | options.inputs})
    whose = f"run {run_id} of {url}" if url else f"local run {run_id}"
    code = run["commit"][:10] + (f" merged with {run['base'][:10]}" if origin.merge else "")
    note(f"Running {run['repo']} at {code}, as in {whose}, not your working tree.")
    return Source(origin, chosen.name, options, virtual_socs(run, options.jobs))


def virtual_socs(run: Json, names: Collection[str] = ()) -> list[str]:
    """The SoC of each virtual device that a run used, or these jobs of it and their needs."""
    jobs = {job["name"]: job for job in run["jobs"]}
    wanted = set(names) if names and jobs.keys() >= set(names) else set(jobs)
    for name in reversed(jobs):  # A job comes after those that it needs.
        if name in wanted:
            wanted.update(jobs[name]["needs"])
    attempts = (one for name in jobs if name in wanted for one in jobs[name]["attempts"])
    return list({each["device"]: each["soc"] for each in attempts if each["virtual"]}.values())


def _against(mirror: Mirror, origin: Origin, checkout: LocalCheckout, base: str) -> Origin:
    target = checkout.resolve(base)
    with _writing(mirror):
        copy_commit(checkout, mirror.path, target)
    return against(mirror, origin, target, base, checkout.branch_named(base))


def _find_run(local: Client, run_id: int, stamp: str | None) -> tuple[Json, str | None]:
    """The run, and the address of its farm if it is not a local one."""
    url = farm_url()
    if (stamp or not url) and (run := _run_with(local, run_id, stamp)):
        return run, None
    if url:
        with Client(url) as client:
            if run := _run_with(client, run_id, stamp) if stamp else client.run(run_id):
                return run, url
    if not stamp:
        raise NotFoundError(f"there is no local run {run_id}; {_NAME_THE_FARM}")
    places = f"in {home()}" + (f" or at {url}" if url else "")
    raise NotFoundError(
        f"the run {run_id} that this command was printed for is not {places}; {_NAME_THE_FARM}, "
        "and for a local run, the RIGCI_HOME that it ran with"
    )


def _run_with(client: Client, run_id: int, stamp: str | None) -> Json | None:
    try:
        run = client.run(run_id)
    except NotFoundError:
        return None
    return run if stamp in (None, stamp_of(run)) else None


def stamp_of(run: Json) -> str:
    return stamp(run["commit"], datetime.fromisoformat(run["created"]))


def _refuse_a_farms_command(run: Json, flow: str, options: RunOptions) -> None:
    """A farm at 0.1.0 prints no stamp, so its command shows only by naming a failure of its own."""
    if len(options.jobs) != 1 or len(options.tests) > 1 or options.inputs:
        return
    failures = [f for job in run["jobs"] if job["name"] in options.jobs for f in job["failures"]]
    if flow != run["flow"] or not failures or set(options.tests) - {f["test"] for f in failures}:
        raise NotFoundError(
            f"local run {run['id']} ({run['flow']} of {run['repo']}) has no such failure; "
            f"{_NAME_THE_FARM}, or if you mean the local one, add --stamp {stamp_of(run)}"
        )


def _refuse_unapproved(run: Json) -> None:
    if run["fork"] and not any(job["attempts"] for job in run["jobs"]):
        raise ConflictError(
            f"run {run['id']} is a fork's code that the farm has not run; approve it there first"
        )


def _own_name(url: str) -> str:
    with closing(Connection(url)) as connection, connection.open("GET", "/me") as answer:
        return str(answer.json()["name"])


def _download(farm: Farm, url: str, run: Json) -> str:
    """Copy the run's commit, base and tags from the farm. Returns the repository's local name."""
    connection = Connection(url)
    with (
        closing(connection),
        connection.open("GET", f"/runs/{run['id']}/source?tags=true") as answer,
    ):
        origin = unquote(answer.headers["X-Rigci-Origin"])
        identity = f"{connection.url} {run['repo']}"
        repo = _add_repository(farm, identity=identity, name=run["repo"], origin=origin)
        mirror = farm.mirror(repo)
        refs = {f"refs/local/{commit}": commit for commit in (run["tested"], run["base"]) if commit}
        chunks, length = answer.iter_content(1 << 20), int(answer.headers.get("X-Rigci-Tags", 0))
        head = b""
        while len(head) < length:
            head += next(chunks)
        with _writing(mirror):
            new_tags = drop_other_tags(mirror.path, head[:length])
            if new_tags or len(mirror.git("for-each-ref", *refs).splitlines()) < len(refs):
                _unpack(mirror, chain([head[length:]], chunks))
                if boundaries := answer.headers.get("X-Rigci-Shallow", "").split():
                    lines = sorted({*mirror.shallow(), *boundaries})
                    (mirror.path / "shallow").write_text("\n".join([*lines, ""]))
                for ref, commit in refs.items():
                    mirror.git("update-ref", ref, commit)
                orders = (b"create %s %s\n" % (ref, sha) for ref, sha in new_tags.items())
                mirror.run("update-ref", "--stdin", stdin=b"".join(orders))
    return repo


def _unpack(mirror: Mirror, chunks: Iterable[bytes]) -> None:
    with tempfile.TemporaryFile(dir=mirror.path) as pack:
        pack.writelines(chunks)
        pack.seek(0)
        git(mirror.path, "index-pack", "--stdin", stdin=pack)


def _add_repository(farm: Farm, *, identity: str, name: str, origin: str) -> str:
    origin = printable(origin)  # A folder's name need not be text, and this is sent as JSON.
    repo = register(farm.config.data, identity=identity, name=name, origin=origin)
    farm.config.repos[repo] = RepoConfig(clone=origin)
    return repo


def _writing(mirror: Mirror) -> FileLock:
    return FileLock(f"{mirror.path}.lock")
