"""Reading from git and the forge what a pull request changes, and whether it meets the checks."""

from collections.abc import Iterator

from flows.errors import InputError
from orchestrator.config.forge import ClaCheck
from orchestrator.config.server import RepoConfig
from orchestrator.forges.protocol import Forge, ForgeRefusedError, Pull, State
from orchestrator.mirrors import Mirror
from orchestrator.pulls import coverage, merge_checks
from orchestrator.pulls.links import find_links
from orchestrator.pulls.state import MergeCheck, PullState

MESSAGES_READ = 250


def inspect_flows(mirror: Mirror, state: PullState) -> PullState:
    """Fills in the merge base, the flows that apply and the jobs that are left out."""
    pull = state.pull
    target = mirror.refs().get(f"refs/heads/{pull.base_branch}")
    base = target and mirror.merge_base(pull.head, target)
    if base == pull.head:
        base = state.base or base  # It has been merged, and its runs stand.
    found: dict[str, object] = {"target": target, "base": base, "starts": (), "omissions": ()}
    try:
        if not (target and base):
            raise InputError(f"the commit has no merge base with the branch {pull.base_branch}")
        files = mirror.changed_files(base, pull.head)
        change = coverage.Change(base_branch=pull.base_branch, labels=pull.labels, files=files)
        flows = mirror.flows(pull.head)
        found["problems"] = tuple(flows.errors.values())
        found["starts"] = coverage.starts(flows, change)
        found["omissions"] = coverage.omissions(
            change, head=flows, base=mirror.flows(base), target=mirror.flows(target)
        )
    except InputError as error:
        found["problems"] = (str(error),)
    return state.model_copy(update=found)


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
        yield merge_checks.label_check(rules.label.prefix, pull.labels)
    try:
        if rules.cla:
            yield _cla(forge, mirror, rules.cla, pull, target)
        if rules.reviews:
            reviews = forge.reviews(pull.number)
            people = {review.author for review in reviews} - {pull.author}
            maintainers = set(filter(forge.can_write, people))
            yield merge_checks.reviews_check(rules.reviews, reviews, maintainers)
    except ForgeRefusedError as error:
        yield MergeCheck(name="Merge checks", state=State.ERROR, text=str(error))


def _cla(forge: Forge, mirror: Mirror, rule: ClaCheck, pull: Pull, target: str) -> MergeCheck:
    if rule.status:
        return merge_checks.status_check(rule, forge.state_of(pull.head, rule.status))
    # From git, since GitHub lists only a pull request's first 250 commits.
    listed = mirror.git("log", "-z", "--format=%an%n%ae%n%B", f"{target}..{pull.head}")
    authors = []
    for entry in filter(None, listed.split("\0")):
        name, email, message = entry.split("\n", 2)
        authors += [merge_checks.Author(name, email), *merge_checks.co_authors(message)]
    signers = mirror.read(target, rule.signers or "")
    return merge_checks.signers_check(rule, signers, authors, forge.logins(pull.number))
