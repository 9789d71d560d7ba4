"""Starting flows for branches and tags that have moved since they were last seen."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from rigci.flows.errors import InputError
from rigci.flows.flow import match_push
from rigci.flows.git import GitError
from rigci.flows.loader import FLOW_FOLDER
from rigci.flows.wire.status import Event
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Origin, Priority, Purpose
from rigci.orchestrator.runs.cancel import cancel
from rigci.orchestrator.runs.create import against, create_run
from rigci.orchestrator.runs.plan import Draft, draft_or_problem
from rigci.orchestrator.store import pulls, runs


@dataclass(frozen=True)
class Move:
    ref: str
    old: str | None
    new: str | None

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None

    @property
    def tag(self) -> str | None:
        return None if self.branch else self.ref.removeprefix("refs/tags/")


def find_moves(farm: Farm, repo: str) -> list[Move]:
    """Of a repository that is seen for the first time, only the default branch counts as pushed."""
    present = farm.mirror(repo).fetch()
    default = f"refs/heads/{farm.repo(repo).default_branch}"
    with farm.read() as db:
        seen = pulls.seen_refs(db, repo)
    if not seen and (seen := {ref: sha for ref, sha in present.items() if ref != default}):
        with farm.write() as db:
            for ref, commit in seen.items():
                pulls.set_ref(db, repo, ref, commit)
    moves = (Move(ref, seen.get(ref), present.get(ref)) for ref in sorted(seen | present))
    return [move for move in moves if move.old != move.new]


def follow(farm: Farm, repo: str, move: Move) -> None:
    config = farm.repo(repo)
    # The green branch gets only commits that have been tested.
    is_green = move.branch is not None and move.branch == config.green.branch
    drafts = [] if is_green else list(_drafts(farm, repo, move))
    flows = {draft.flow for draft in drafts}
    with farm.write() as db:
        if pulls.seen_ref(db, repo, move.ref) != move.old:
            return
        # Every commit of the default branch keeps its run: base results and last green need them.
        if move.branch and move.branch != config.default_branch:
            own = {"repo": repo, "branch": move.branch, "purpose": Purpose.FLOW}
            for run in runs.unfinished(db, event=Event.PUSH, **own):
                if move.new is None:
                    cancel(farm, db, run, "the deletion of the branch")
                elif run.flow in flows:
                    cancel(farm, db, run, "a newer push")
        for draft in drafts:
            create_run(farm, db, draft)
        pulls.set_ref(db, repo, move.ref, move.new)


def changed_files(farm: Farm, repo: str, move: Move) -> Sequence[str] | None:
    """None where there is nothing to compare with. A new branch is compared with where it left."""
    mirror, default = farm.mirror(repo), farm.repo(repo).default_branch
    if not move.new or not move.branch:
        return None
    old = move.old
    if old is None and move.branch != default:
        old = mirror.merge_base(move.new, f"refs/heads/{default}")
    try:
        return mirror.changed_files(old, move.new) if old else None
    except GitError:
        return None  # The mirror was made anew, and the old commit is on no branch.


def _drafts(farm: Farm, repo: str, move: Move) -> Iterator[Draft]:
    mirror = farm.mirror(repo)
    # A tag may name a file or a tree.
    if move.new is None or mirror.git("cat-file", "-t", move.new) != "commit":
        return
    origin = Origin(
        repo=repo,
        commit=move.new,
        actor="push",
        event=Event.PUSH,
        branch=move.branch,
        tag=move.tag,
        since=move.old if move.branch else None,
        priority=Priority.BRANCH,
    )
    default = farm.repo(repo).default_branch
    target = mirror.refs().get(f"refs/heads/{default}") if move.branch else None
    if target and move.branch != default:
        # A branch with a history of its own, such as `gh-pages`, has nothing to be compared with.
        with suppress(InputError):
            origin = against(mirror, origin, target, default, default)
    try:
        found = mirror.flows(move.new)
        flows, errors = found.flows, found.errors
    except InputError as error:
        flows, errors = {}, {FLOW_FOLDER: str(error)}
    for path, problem in errors.items():
        title = mirror.commit(move.new).title
        yield Draft(origin=origin, flow=PurePosixPath(path).stem, title=title, problem=problem)
    changed = changed_files(farm, repo, move)
    for flow in flows.values():
        if match_push(flow, branch=move.branch, tag=move.tag, changed=changed):
            yield draft_or_problem(farm, origin, flow.name)
