"""The merge checks. Each takes facts, and says in plain text what is missing."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from flows.text import decode
from orchestrator.config.forge import ClaCheck
from orchestrator.forges.protocol import Review, Stance, State
from orchestrator.pulls.commands import has_prefix
from orchestrator.pulls.state import MergeCheck
from orchestrator.reports.wording import plural, shorten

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
