"""Reading a webhook. It says only where to look; the facts are then read from the forge."""

import hashlib
import hmac
from collections.abc import Callable, Mapping
from typing import Annotated, Any
from urllib.parse import parse_qs

from pydantic import Field, TypeAdapter, ValidationError

from rigci.flows.errors import InputError
from rigci.flows.wire.record import Record
from rigci.orchestrator.forges.protocol import Sha

BODY_BYTES = 25 * 2**20
"""GitHub sends no more than this."""

_PAYLOAD = TypeAdapter(dict[str, Any])


class Hint(Record):
    refs: bool = False
    """A branch or tag has moved."""
    pull: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    commit: Sha | None = None
    """Concerns the pull requests whose head this is."""
    rerun_by: str | None = None
    """Who pressed GitHub's "Re-run" button."""


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())


def read_hint(
    event: str, body: bytes, is_ours: Callable[[str], bool], other_status: str | None
) -> Hint | None:
    """None for an event of no interest. `other_status` names the one status that is watched."""
    if event not in _REF_EVENTS + _COMMIT_EVENTS and not event.startswith(_PULL_EVENTS):
        return None
    try:
        # GitHub's default content type is a form with one field.
        data = parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body
        payload = _PAYLOAD.validate_json(data)
        # An App's one address gets the events of all its repositories.
        if not is_ours(payload["repository"]["full_name"].lower()):
            return None
        return _hint(event, payload, other_status)
    except (ValidationError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the body is not the JSON of a `{event}` event") from error


_REF_EVENTS = ("push", "create", "delete", "merge_group")
_COMMIT_EVENTS = ("status", "check_run", "check_suite")
_PULL_EVENTS = ("pull_request", "issue_comment")
"""Prefixes, since Gitea has a name for each kind of review."""


def _hint(event: str, payload: Mapping[str, Any], other_status: str | None) -> Hint | None:
    if event in _REF_EVENTS:
        return Hint(refs=True)
    if event == "status":
        return Hint(commit=payload["sha"]) if payload["context"] == other_status else None
    if event in _COMMIT_EVENTS:
        check = payload[event]
        if payload["action"] == "rerequested":
            return Hint(commit=check["head_sha"], rerun_by=payload["sender"]["login"])
        watched = event == "check_run" and check["name"] == other_status
        return Hint(commit=check["head_sha"]) if watched else None
    if payload.get("pull_request"):
        return Hint(pull=payload["pull_request"]["number"])
    issue = payload["issue"]
    return Hint(pull=issue["number"]) if issue.get("pull_request") else None
