"""GitHub and GitHub Enterprise, with a token."""

from collections.abc import Mapping
from typing import Any, ClassVar

from orchestrator.forges.protocol import Stance, State
from orchestrator.forges.rest import RestForge

_PASSES = ("success", "neutral", "skipped")
"""As for GitHub's own branch protection."""
_STANCES = {
    "APPROVED": Stance.APPROVES,
    "CHANGES_REQUESTED": Stance.OBJECTS,
    "DISMISSED": Stance.WITHDRAWN,
}


class GitHub(RestForge):
    page_size: ClassVar[Mapping[str, int]] = {"per_page": 100}

    def _stance(self, review: Mapping[str, Any]) -> Stance | None:
        return _STANCES.get(review["state"])

    def state_of(self, commit: str, name: str) -> State | None:
        """Another service may speak by a status or by a check run."""
        if state := super().state_of(commit, name):
            return state
        path = f"{self._repo}/commits/{commit}/check-runs"
        runs = self._http.get(path, check_name=name)["check_runs"]
        if not runs:
            return None
        if any(run["status"] != "completed" for run in runs):
            return State.PENDING
        passed = all(run["conclusion"] in _PASSES for run in runs)
        return State.SUCCESS if passed else State.FAILURE
