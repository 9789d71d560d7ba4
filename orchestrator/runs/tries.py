"""`rigci try`: taking in a person's working tree, and running it apart from every branch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Annotated

from pydantic import Field

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.git import GitError
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import RunOptions, RunRequest
from rigci.flows.wire.tries import MOST_IDS
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Origin, Run
from rigci.orchestrator.runs.create import against_ref, held_for, start_draft
from rigci.orchestrator.runs.plan import draft_run
from rigci.orchestrator.store import pulls, runs

_OF_THE_EARLIER_RUN = ("base", "target", "base_branch", "labels", "since")

ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Offer(Record):
    repo: str | None = None
    """By default the caller's only one, or the one that has some of the commits."""
    folder: str = ""
    """The checkout's name, which decides between repositories that share their history."""
    commits: tuple[ObjectId, ...] = Field(default=(), max_length=MOST_IDS)
    objects: tuple[ObjectId, ...] = Field(default=(), max_length=MOST_IDS)


class Known(Record):
    repo: str
    commits: tuple[str, ...]
    """Those that a branch or tag reaches, which every server therefore has or can get."""
    objects: tuple[str, ...]
    """Those that the server that answers has."""


class TryRequest(RunRequest):
    """One line of JSON, which a git pack follows."""

    ref: ObjectId
    from_run: int | None = Field(default=None, ge=1, lt=2**31)
    """The run that tested `ref`, whose inputs and base it takes. There is then no pack."""


def answer(farm: Farm, offer: Offer, repos: Sequence[str]) -> Known:
    """`repos` are those in which the caller may start runs."""
    repo = offer.repo or _repo_of(farm, offer, repos)
    farm.repo(repo)
    mirror, pushed = farm.mirror(repo), []
    if offer.commits:
        with suppress(GitError):  # While the forge is down, the last known tips will do.
            mirror.fetch()
        known = mirror.among(offer.commits, "commit")
        listing = ("rev-list", "--stdin", "--not", "--branches", "--tags")
        others = set(mirror.git(*listing, stdin="".join(f"{c}\n" for c in known).encode()).split())
        pushed = [commit for commit in known if commit not in others]
        if not pushed:
            mirror.fetch()  # If that fails, it is the cause.
            raise InputError(f"this checkout shares no commit with {repo}; check --repo")
    return Known(repo=repo, commits=tuple(pushed), objects=tuple(mirror.among(offer.objects)))


def _repo_of(farm: Farm, offer: Offer, repos: Sequence[str]) -> str:
    if len(repos) == 1:
        return repos[0]
    related = [repo for repo in repos if farm.mirror(repo).among(offer.commits)]
    if len(related) == 1:
        return related[0]
    if offer.folder in (related or repos):
        return offer.folder
    names = ", ".join(related or repos) or "none"
    raise InputError(f"say with --repo which repository this is; the farm has: {names}")


def start(farm: Farm, request: TryRequest, pack: IO[bytes], actor: str) -> int:
    config, mirror = farm.repo(request.repo), farm.mirror(request.repo)
    origin = Origin(
        repo=request.repo,
        commit=request.ref,
        actor=actor,
        event=request.event,
        snapshot=True,
        tried_by=actor,
        secrets=False,
    )
    origin = held_for(origin, request.hold, request.device)
    options = RunOptions(**request.model_dump(include=set(RunOptions.model_fields)))
    refs = mirror.refs()
    if request.from_run:
        run, refs = _earlier(farm, request, request.from_run), mirror.fetch()
        same = {name: getattr(run, name) for name in _OF_THE_EARLIER_RUN}
        origin = replace(origin, replay=True, **same)
        if request.flow == run.flow:
            options = options.model_copy(update={"inputs": run.options.inputs | options.inputs})
    elif not refs or _refusal(mirror, pack, request.ref):
        refs = mirror.fetch()  # Another server may have answered the offer.
        if why := _refusal(mirror, pack, request.ref):
            raise ConflictError(f"the farm cannot take these files: {why}")
    if request.base or not origin.base:
        origin = against_ref(farm, origin, request.base or config.default_branch, refs)
    draft = draft_run(farm, origin, request.flow, options)
    # What was sent may rest on earlier tries, which only this server's mirror has.
    whole = farm.blobs.put(mirror.pack([request.ref], list(set(refs.values()))))
    return start_draft(farm, replace(draft, origin=replace(origin, pack=whole), partial=True))


def _earlier(farm: Farm, request: TryRequest, run_id: int) -> Run:
    with farm.read() as db:
        run = runs.get_many(db, [run_id]).get(run_id)
        if not run or (run.repo, run.tested) != (request.repo, request.ref):
            raise NotFoundError(f"{request.repo} has no run {run_id} of {request.ref[:10]}")
        if run.fork and pulls.approver(db, run.repo, run.commit) is None:
            raise ConflictError(f"run {run_id} is a fork's code; approve it first")
    if run.conflicts:
        raise ConflictError(f"run {run_id} tested nothing: {run.message}")
    farm.mirror_for(run)
    return run


def _refusal(mirror: Mirror, pack: IO[bytes], commit: str) -> str:
    """Takes the pack in, or says why not."""
    pack.seek(0)
    try:
        mirror.take(pack)
    except GitError as error:
        return str(error)
    return "" if mirror.has(commit) else f"the commit {commit[:10]} is not among them"
