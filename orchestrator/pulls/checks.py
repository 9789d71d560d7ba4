"""What a pull request changes and leaves out, and whether it meets the merge checks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rigci.flows.conditions import Occasion
from rigci.flows.errors import InputError
from rigci.flows.flow import match_pull
from rigci.flows.loader import Flow, FlowSet
from rigci.flows.plan import EVERY_JOB, plan
from rigci.flows.text import decode
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.status import Event, Status
from rigci.orchestrator.config.forge import ClaCheck, LinkRule
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.files.merges import merge
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.forges.protocol import Forge, ForgeRefusedError, Pull, Review, Stance, State
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.pulls.state import Link, MergeCheck, Omission, PullState, Start
from rigci.orchestrator.reports.wording import plural, shorten
from rigci.orchestrator.runs.plan import occasion_of

MOST_LINKS = 20

_NUMBERS = r"(#\d{1,10}\b(?:(?:, ?|,? and )#\d{1,10}\b)*)"

# The id may stand alone, in brackets or at the end of an address. Only the id is ever used.
_ID = r"(?:https?://[^\s)]{1,200}/|[\[#])?(\w[\w-]{0,99})"


def find_links(rules: Iterable[LinkRule], text: str, pull_url: str) -> tuple[Link, ...]:
    links = (link for rule in rules for link in _links(rule, text, pull_url))
    return tuple(dict.fromkeys(links))[:MOST_LINKS]


def _links(rule: LinkRule, text: str, pull_url: str) -> Iterator[Link]:
    keyword = rule.keyword.rstrip(": ")
    start = rf"(?<!\w){re.escape(keyword)}(?::[ \t]*|[ \t]+)"
    for found in re.findall(start + (_ID if rule.url else _NUMBERS), text, re.IGNORECASE):
        if rule.url is None:
            # Both forges redirect from an issue's address to the pull request of that number.
            issues = pull_url.rsplit("/", 2)[0] + "/issues"
            for number in re.findall(r"\d+", found):
                yield Link(keyword=keyword, text=f"#{number}", url=f"{issues}/{number}")
        elif any(map(str.isdigit, found)):
            yield Link(keyword=keyword, text=found, url=rule.url.replace("{id}", found))


FILES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class PullChange:
    base_branch: str
    labels: tuple[str, ...]
    files: Sequence[str]
    occasion: Occasion = EVERY_JOB


def starts(flows: FlowSet, change: PullChange) -> tuple[Start, ...]:
    return tuple(start for flow in flows.flows.values() if (start := _start(flow, change)))


def omissions(
    change: PullChange, *, head: FlowSet, base: FlowSet, target: FlowSet, stale: bool = False
) -> tuple[Omission, ...]:
    """Compares with the target's tip, or branching from an old commit would shed a flow.

    With `stale`, some runs are of an older merge than `head`, and lack what `base` lacks.
    """
    # A flow that is broken on the target cannot say what it wants, so its last version speaks.
    fallbacks = {name: base.flows[name] for name in base.flows if base.paths[name] in target.errors}
    paths = base.paths | target.paths
    found = []
    for name, flow in (fallbacks | target.flows).items():
        if paths[name] in head.errors:
            continue  # It blocks already, and no waiver lifts that.
        owed, earlier = _jobs(flow, change), _jobs(base.flows.get(name), change)
        sides = [_jobs(head.flows.get(name), change), *[earlier] * stale]
        if missing := tuple(job.name for job in owed if not all(_has(one, job) for one in sides)):
            behind = set(missing).isdisjoint(job.name for job in earlier)
            found.append(Omission(flow=name, jobs=missing, behind=behind))
    return tuple(found)


def _start(flow: Flow, change: PullChange) -> Start | None:
    match = match_pull(
        flow, base_branch=change.base_branch, labels=change.labels, changed=change.files
    )
    if match is None:
        return None
    files = match.files[:FILES_SHOWN]
    return Start(flow=flow.name, files=files, file_count=len(match.files), label=match.label)


def _jobs(flow: Flow | None, change: PullChange) -> list[JobDefinition]:
    """Those that would run, or may."""
    if flow is None or _start(flow, change) is None:
        return []
    try:
        planned = plan(flow, Event.PULL_REQUEST, occasion=change.occasion).jobs
    except InputError:
        return [JobDefinition(name=key, key=key, steps=()) for key in flow.jobs]
    return [job for job in planned if not job.skip]


def _has(jobs: Sequence[JobDefinition], wanted: JobDefinition) -> bool:
    """A matrix that comes from outputs is compared once the run has them."""
    return any(
        job.name == wanted.name or (job.key == wanted.key and (job.unexpanded or wanted.unexpanded))
        for job in jobs
    )


LABEL = "Label"

CLA = "CLA"

REVIEWS = "Reviews"

_CO_AUTHOR = re.compile(r"^[ \t]*co-authored-by:([^<\n]*)(?:<([^>\n]*))?", re.I | re.M)

_PRIVATE_ADDRESS = re.compile(r"(?:\d+\+)?([\w\[\]-]+)@users\.noreply\.github\.com")


@dataclass(frozen=True)
class Author:
    name: str
    email: str


def co_authors(message: str) -> list[Author]:
    """Anywhere in the message, since a squash leaves trailers in the middle."""
    found = ((name.strip(), email.strip()) for name, email in _CO_AUTHOR.findall(message))
    return [Author(name, email or name.removeprefix("@")) for name, email in found if name or email]


def has_prefix(label: str, prefixes: Sequence[str]) -> bool:
    return any(label.casefold().startswith(prefix.casefold()) for prefix in prefixes)


def label_check(prefixes: Sequence[str], labels: Iterable[str]) -> MergeCheck:
    if label := next((label for label in labels if has_prefix(label, prefixes)), None):
        return MergeCheck(name=LABEL, state=State.SUCCESS, text=label)
    wanted = " or ".join(f'"{prefix.strip()} …"' for prefix in prefixes)
    text = f"add a label of the form {wanted}"
    return MergeCheck(name=LABEL, state=State.FAILURE, text=text)


def signers_check(
    rule: ClaCheck, signers: bytes | None, authors: Iterable[Author], logins: Mapping[str, str]
) -> MergeCheck:
    """`logins` maps lower-case e-mail addresses to accounts."""
    if signers is None:
        text = f"the target branch has no signers file {rule.signers}"
        return MergeCheck(name=CLA, state=State.ERROR, text=text)
    signed = read_signers(signers)
    missing = set()
    for author in authors:
        email = author.email.lower()
        hidden = _PRIVATE_ADDRESS.fullmatch(email)
        login = logins.get(email) or (hidden[1] if hidden else "")
        if signed.isdisjoint((email, login.lower())):
            missing.add(login or author.name or author.email)
    if not missing:
        return MergeCheck(name=CLA, state=State.SUCCESS, text="every commit author has signed")
    text = f"not signed by {shorten(', '.join(sorted(missing)), 500)}"
    return MergeCheck(name=CLA, state=State.FAILURE, text=text, url=rule.url)


def read_signers(data: bytes) -> set[str]:
    """A line holds a login, an address or `Name <address>`; `#` starts a comment."""
    signers = set()
    for line in decode(data).splitlines():
        entry = line.partition("#")[0].rpartition("<")[2].partition(">")[0]
        signers.add(entry.strip().removeprefix("@").lower())
    return signers - {""}


def status_check(rule: ClaCheck, state: State | None) -> MergeCheck:
    if state is State.SUCCESS:
        return MergeCheck(name=CLA, state=state, text=f"{rule.status} has passed")
    if state in (None, State.PENDING):
        text = f"waiting for {rule.status}"
        return MergeCheck(name=CLA, state=State.PENDING, text=text, url=rule.url)
    return MergeCheck(name=CLA, state=State.FAILURE, text=f"{rule.status} has failed", url=rule.url)


def reviews_check(
    required: int, reviews: Iterable[Review], maintainers: Collection[str]
) -> MergeCheck:
    """Only a person's last review counts, so a withdrawn approval does not revive an older one."""
    stances = {review.author: review.stance for review in reviews if review.author in maintainers}
    objecting = sorted(name for name, stance in stances.items() if stance is Stance.OBJECTS)
    approving = sorted(name for name, stance in stances.items() if stance is Stance.APPROVES)
    if objecting:
        text = f"changes requested by {', '.join(objecting)}"
        return MergeCheck(name=REVIEWS, state=State.FAILURE, text=text)
    if len(approving) < required:
        text = f"needs {plural(required, 'approving review')}, and has {len(approving)}"
        return MergeCheck(name=REVIEWS, state=State.PENDING, text=text)
    return MergeCheck(name=REVIEWS, state=State.SUCCESS, text=f"approved by {', '.join(approving)}")


MESSAGES_READ = 250


def inspect_flows(mirror: Mirror, state: PullState, runs: Sequence[Run] | None = None) -> PullState:
    """Fills in the merge base, the flows that apply and the jobs that are left out.

    To test the merge, pass the head's runs for this target, newest first.
    """
    pull = state.pull
    target = mirror.refs().get(f"refs/heads/{pull.base_branch}")
    base = target and mirror.merge_base(pull.head, target)
    if is_in_target := base == pull.head:
        base = state.base or base  # It has been merged, and its runs stand.
    found: dict[str, object] = {"target": target, "base": base, "starts": (), "omissions": ()}
    found |= {"onto": None, "merge": None, "conflicts": (), "dropped": ()}
    try:
        if not (target and base):
            raise InputError(f"the commit has no merge base with the branch {pull.base_branch}")
        tested, oldest = pull.head, base
        if runs is not None:
            used = sorted({run.base for run in runs if run.base})
            dropped = tuple(one for one in used if mirror.merge_base(one, target) != one)
            tips = _tips(runs, dropped) or [base if is_in_target else target]
            found |= {"onto": tips[0], "dropped": dropped}
            merged = merge(mirror, tips[0], pull.head)
            found |= {"merge": merged.commit, "conflicts": merged.conflicts}
            if not merged.conflicts:
                tested, base, oldest = merged.commit or pull.head, tips[0], tips[-1]
        files = mirror.changed_files(base, tested)
        origin = state.origin("")
        occasion = replace(occasion_of(mirror, origin), changed=lambda: files)
        change = PullChange(
            base_branch=pull.base_branch, labels=pull.labels, files=files, occasion=occasion
        )
        flows = mirror.flows(tested)
        theirs = mirror.flows(base).errors if tested != pull.head else {}
        found["problems"] = tuple(
            error + _NOT_YOURS * (theirs.get(path) == error) for path, error in flows.errors.items()
        )
        found["starts"] = starts(flows, change)
        if not found["conflicts"]:
            then, now = mirror.flows(oldest), mirror.flows(target)
            stale = oldest != base
            found["omissions"] = omissions(change, head=flows, base=then, target=now, stale=stale)
    except InputError as error:
        found["problems"] = (str(error),)
    return state.model_copy(update=found)


_NOT_YOURS = "\nThe target branch has this error too. Once it is mended there, comment @rigci rerun"


def _tips(runs: Sequence[Run], dropped: Collection[str]) -> list[str]:
    """What each flow was last merged with, newest first. So only a rerun moves the merge on."""
    tips: dict[str, str] = {}
    for run in runs:
        counts = run.event is Event.PULL_REQUEST and not run.partial
        if counts and run.base and run.base not in dropped and run.status is not Status.CANCELLED:
            tips.setdefault(run.flow, run.base)
    return list(tips.values())


def inspect_rules(forge: Forge, mirror: Mirror, config: RepoConfig, state: PullState) -> PullState:
    """Fills in the merge checks and the links."""
    pull, target = state.pull, state.target
    if target is None:
        return state
    text = f"{pull.title}\n{pull.body}\n"
    if config.links:
        text += mirror.git("log", f"-{MESSAGES_READ}", "--format=%B", f"{target}..{pull.head}")
    checks = tuple(_checks(forge, mirror, config, pull, target))
    links = find_links(config.links, text, pull.url)
    return state.model_copy(update={"checks": checks, "links": links})


def _checks(
    forge: Forge, mirror: Mirror, config: RepoConfig, pull: Pull, target: str
) -> Iterator[MergeCheck]:
    rules = config.checks
    if rules.label:
        yield label_check(rules.label.prefix, pull.labels)
    try:
        if rules.cla:
            yield _cla(forge, mirror, rules.cla, pull, target)
        if rules.reviews:
            reviews = forge.reviews(pull.number)
            people = {review.author for review in reviews} - {pull.author}
            maintainers = set(filter(forge.can_write, people))
            yield reviews_check(rules.reviews, reviews, maintainers)
    except ForgeRefusedError as error:
        yield MergeCheck(name="Merge checks", state=State.ERROR, text=str(error))


def _cla(forge: Forge, mirror: Mirror, rule: ClaCheck, pull: Pull, target: str) -> MergeCheck:
    if rule.status:
        return status_check(rule, forge.state_of(pull.head, rule.status))
    # From git, since GitHub lists only a pull request's first 250 commits.
    listed = mirror.git("log", "-z", "--format=%an%n%ae%n%B", f"{target}..{pull.head}")
    authors = []
    for entry in filter(None, listed.split("\0")):
        name, email, message = entry.split("\n", 2)
        authors += [Author(name, email), *co_authors(message)]
    signers = mirror.read(target, rule.signers or "")
    return signers_check(rule, signers, authors, forge.logins(pull.number))
