"""What the last look at a pull request found. With its runs, this decides all that is posted."""

from rigci.flows.wire.record import Record
from rigci.flows.wire.status import Event
from rigci.orchestrator.forges.protocol import Pull, State
from rigci.orchestrator.model.records import Origin

QUEUE_PREFIX = "gh-readonly-queue/"
"""GitHub's merge queue tests each group of pull requests on such a branch."""


class Start(Record):
    """A flow that applies, and why."""

    flow: str
    files: tuple[str, ...] = ()
    """The first few changed files that its path filter let through."""
    file_count: int = 0
    label: str | None = None


class Omission(Record):
    """Jobs that the target branch would run for this change, and the change itself would not."""

    flow: str
    jobs: tuple[str, ...]
    behind: bool
    """The target branch gained them after the base, so a new merge or a rebase brings them in."""


class Waiver(Record):
    by: str
    omissions: tuple[Omission, ...]


class MergeCheck(Record):
    name: str
    state: State
    text: str
    url: str | None = None


class Link(Record):
    keyword: str
    text: str
    url: str


class PullState(Record):
    pull: Pull
    """For a merge group, the pull request with the group's commit and branch as its own."""
    heads: tuple[str, ...] = ()
    """Every commit that has been seen as its head."""
    target: str | None = None
    base: str | None = None
    """The merge base."""
    onto: str | None = None
    """The commit of the target that flows start on a merge with. None where heads are tested."""
    merge: str | None = None
    conflicts: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    """Bases of the head's runs that the target no longer holds."""
    starts: tuple[Start, ...] = ()
    problems: tuple[str, ...] = ()
    """Why flows cannot run, such as a flow file's error with its line."""
    omissions: tuple[Omission, ...] = ()
    queued: bool = False
    """It is a merge group, in which maintainers have accepted all that is left out."""
    waiver: Waiver | None = None
    checks: tuple[MergeCheck, ...] = ()
    links: tuple[Link, ...] = ()
    answered: tuple[int, ...] = ()
    """The comments whose commands have been dealt with."""
    replies_to_readers: int = 0
    was_closed: bool = False
    """It has been closed since its comments were last read."""

    def origin(self, repo: str) -> Origin:
        pull = self.pull
        return Origin(
            repo=repo,
            commit=pull.head,
            actor=pull.author,
            event=Event.PULL_REQUEST,
            branch=pull.branch,
            pr=pull.number,
            fork=pull.fork,
            labels=pull.labels,
            base_branch=pull.base_branch,
            target=self.target,
            base=self.onto or self.base,
            merge=self.merge,
            conflicts=self.conflicts,
        )
