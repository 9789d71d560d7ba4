"""Gitea."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rigci.orchestrator.forges import webhooks
from rigci.orchestrator.forges.protocol import ForgeRefusedError, Pull, Stance
from rigci.orchestrator.forges.rest import RestForge, read_pull

_STANCES = {"APPROVED": Stance.APPROVES, "REQUEST_CHANGES": Stance.OBJECTS}
# A review has a name for each of its kinds.
_PULL_EVENTS = (
    "pull_request",
    "pull_request_approved",
    "pull_request_rejected",
    "pull_request_comment",
)
_BRIEFLY = dict.fromkeys(("stat", "verification", "files"), "false")


def _work(fields: Mapping[str, Any]) -> tuple[object, str]:
    """What a rebase keeps of a commit: its author, with the time, and its subject."""
    return fields["commit"]["author"], fields["commit"]["message"].partition("\n")[0]


class Gitea(RestForge):
    page_size: ClassVar[Mapping[str, int]] = {"limit": 50}
    events: ClassVar[Mapping[str, webhooks.EventReader]] = {
        **dict.fromkeys(("push", "create", "delete"), webhooks.ref_moved),
        **dict.fromkeys(_PULL_EVENTS, webhooks.pull_changed),
        "issue_comment": webhooks.comment_changed,
        "status": webhooks.status_set,
    }

    def _stance(self, review: Mapping[str, Any]) -> Stance | None:
        stance = _STANCES.get(review["state"])
        return Stance.WITHDRAWN if stance and review["dismissed"] else stance

    def merged_pull(self, commit: str, later: Sequence[str]) -> Pull | None:
        """Gitea knows only the last commit of a merge, so a rebased one is sought in the next."""
        if fields := self._find(f"/commits/{commit}/pull"):
            return read_pull(fields)
        fields = next(filter(None, (self._find(f"/commits/{one}/pull") for one in later)), None)
        if fields is None:
            return None
        ours = _work(self._http.get(f"{self._repo}/git/commits/{commit}", **_BRIEFLY))
        theirs = self._list(f"/pulls/{fields['number']}/commits", **_BRIEFLY)
        return read_pull(fields) if ours in map(_work, theirs) else None

    def labels(self) -> list[str]:
        """A repository can also use its organisation's labels."""
        owner = self._repo.split("/")[2]
        try:
            shared = list(self._http.pages(f"/orgs/{owner}/labels", **self.page_size))
        except ForgeRefusedError:
            shared = []
        return super().labels() + [label["name"] for label in shared]

    def can_write(self, login: str) -> bool:
        try:
            return super().can_write(login)
        except ForgeRefusedError as error:
            remedy = "Gitea tells permissions only to an administrator of the repository"
            raise ForgeRefusedError(f"{error}; {remedy}", error.status) from error
