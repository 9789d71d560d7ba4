"""GitHub and GitHub Enterprise: with a token, or as an App that has check runs."""

import threading
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import jwt

from rigci.flows.errors import InputError
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.forges import webhooks
from rigci.orchestrator.forges.protocol import (
    ANNOTATIONS,
    COMMENT_BYTES,
    Annotation,
    Check,
    ForgeRefusedError,
    ForgeUnavailableError,
    Hint,
    Pull,
    Stance,
    State,
    cut,
)
from rigci.orchestrator.forges.rest import NAME_BYTES, RestClient, RestForge, read_pull

_PASSES = ("success", "neutral", "skipped")
"""As for GitHub's own branch protection."""

_STANCES = {
    "APPROVED": Stance.APPROVES,
    "CHANGES_REQUESTED": Stance.OBJECTS,
    "DISMISSED": Stance.WITHDRAWN,
}


_PULL_EVENTS = (
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
)


def _check_run(payload: webhooks.Payload) -> Hint:
    run = payload["check_run"]
    return _rerun(payload, run) or Hint(commit=run["head_sha"], status=run["name"])


def _check_suite(payload: webhooks.Payload) -> Hint | None:
    return _rerun(payload, payload["check_suite"])


def _rerun(payload: webhooks.Payload, check: webhooks.Payload) -> Hint | None:
    if payload["action"] != "rerequested":
        return None
    return Hint(commit=check["head_sha"], rerun_by=payload["sender"]["login"])


class GitHub(RestForge):
    page_size: ClassVar[Mapping[str, int]] = {"per_page": 100}
    events: ClassVar[Mapping[str, webhooks.EventReader]] = {
        **dict.fromkeys(("push", "create", "delete", "merge_group"), webhooks.ref_moved),
        **dict.fromkeys(_PULL_EVENTS, webhooks.pull_changed),
        "issue_comment": webhooks.comment_changed,
        "status": webhooks.status_set,
        "check_run": _check_run,
        "check_suite": _check_suite,
    }

    def _stance(self, review: Mapping[str, Any]) -> Stance | None:
        return _STANCES.get(review["state"])

    def merged_pull(self, commit: str, later: Sequence[str]) -> Pull | None:
        found = map(read_pull, self._find(f"/commits/{commit}/pulls") or ())
        return next((pull for pull in found if pull.merged_as in (commit, *later)), None)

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


TOKEN_SECONDS = 50 * 60


class GitHubApp(GitHub):
    def __init__(self, config: ForgeConfig, app_id: str, key: str) -> None:
        super().__init__(config, self._installation_token)
        self._http.on_unauthorized = self._drop_token
        self._app_id = app_id
        self._key = key
        self._as_app = RestClient(config.api, lambda: f"Bearer {self._signed_claim()}")
        self._lock = threading.Lock()
        self._issued = ""
        self._renew_at = 0.0
        try:
            self._signed_claim()
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"the key of GitHub App {app_id} is not a private RSA key; "
                "give the whole .pem file that GitHub made"
            ) from error

    def _signed_claim(self) -> str:
        # Dated a minute back and a minute short of the ten allowed, for clocks that differ.
        now = int(time.time())
        claim = {"iss": self._app_id, "iat": now - 60, "exp": now + 9 * 60}
        return jwt.encode(claim, self._key, algorithm="RS256")

    def _installation_token(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    installation = self._as_app.get(f"{self._repo}/installation")["id"]
                    path = f"/app/installations/{installation}/access_tokens"
                    self._issued = self._as_app.send("POST", path, {})["token"]
                except ForgeRefusedError as error:
                    remedy = "install the App on the repository"
                    raise ForgeUnavailableError(f"{error}; {remedy}") from error
                self._renew_at = time.time() + TOKEN_SECONDS
            return self._issued

    def _drop_token(self) -> None:
        """It can end early, as when the App is installed anew."""
        self._renew_at = 0

    @cached_property
    def _own_login(self) -> str:
        return f"{self._as_app.get('/app')['slug']}[bot]"

    def put_check(self, check: Check, known: int | None) -> int | None:
        """A completed check run cannot be reopened, so only a pending one is ever edited."""
        pending = check.state is State.PENDING
        run: dict[str, object] = {
            "name": cut(check.name, NAME_BYTES),
            "details_url": check.url,
            "status": "in_progress" if pending else "completed",
            "output": {
                "title": cut(check.description, NAME_BYTES),
                "summary": cut(check.summary or "See the details.", COMMENT_BYTES),
                "annotations": [_annotation(note) for note in check.annotations[:ANNOTATIONS]],
            },
        }
        if not pending:
            # Branch protection lets `neutral` and `skipped` through.
            run["conclusion"] = "success" if check.state is State.SUCCESS else "failure"
        path = f"{self._repo}/check-runs"
        edited = known and self._edit(f"{path}/{known}", run)
        # An edit whose answer was lost may have completed it.
        if not edited or edited["conclusion"] != run.get("conclusion"):
            known = self._http.send("POST", path, {**run, "head_sha": check.commit})["id"]
        return known if pending else None


def _annotation(note: Annotation) -> dict[str, object]:
    return {
        "path": note.path,
        "start_line": note.line,
        "end_line": note.line,
        "annotation_level": "failure" if note.blocking else "notice",
        "title": cut(note.title, NAME_BYTES),
        "message": cut(note.message, 4000),
    }
