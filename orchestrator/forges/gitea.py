"""Gitea."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rigci.orchestrator.forges.protocol import ForgeRefusedError, Stance
from rigci.orchestrator.forges.rest import RestForge

_STANCES = {"APPROVED": Stance.APPROVES, "REQUEST_CHANGES": Stance.OBJECTS}


class Gitea(RestForge):
    page_size: ClassVar[Mapping[str, int]] = {"limit": 50}

    def _stance(self, review: Mapping[str, Any]) -> Stance | None:
        stance = _STANCES.get(review["state"])
        return Stance.WITHDRAWN if stance and review["dismissed"] else stance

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
