"""Reading a signed webhook. It says only where to look; the facts are then read from the forge."""

import hashlib
import hmac
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qs

from pydantic import TypeAdapter, ValidationError

from rigci.flows.errors import InputError, NotAllowedError
from rigci.orchestrator.forges.protocol import Hint, Webhook

Payload = Mapping[str, Any]
EventReader = Callable[[Payload], Hint | None]

# Gitea sends GitHub's headers beside its own.
_SIGNATURE, _EVENT, _DELIVERY = "X-Hub-Signature-256", "X-GitHub-Event", "X-GitHub-Delivery"
_PAYLOAD = TypeAdapter(dict[str, Any])


def require_signature(headers: Mapping[str, str]) -> str:
    if signature := headers.get(_SIGNATURE):
        return signature
    raise NotAllowedError("the webhook is not signed; give it a secret on the forge")


def read(
    events: Mapping[str, EventReader], headers: Mapping[str, str], body: bytes, secret: str
) -> Webhook | None:
    """`events` has a forge's reader for each event of interest."""
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected.encode(), require_signature(headers).encode()):
        raise NotAllowedError("the signature is wrong; the forge and rigci need the same secret")
    event = headers.get(_EVENT, "")
    if event not in events:
        return None
    try:
        # The content type may be a form with one field, which is GitHub's default.
        data = parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body
        payload = _PAYLOAD.validate_json(data)
        repo, hint = payload["repository"]["full_name"].lower(), events[event](payload)
    except (ValidationError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the body is not the JSON of a `{event}` event") from error
    delivery = headers.get(_DELIVERY, "")[:100] or hashlib.sha256(body).hexdigest()
    return Webhook(delivery=delivery, event=event, repo=repo, hint=hint) if hint else None


def ref_moved(_: Payload) -> Hint:
    return Hint(refs=True)


def pull_changed(payload: Payload) -> Hint:
    return Hint(pull=payload["pull_request"]["number"])


def comment_changed(payload: Payload) -> Hint | None:
    issue = payload["issue"]
    return Hint(pull=issue["number"]) if issue.get("pull_request") else None


def status_set(payload: Payload) -> Hint:
    return Hint(commit=payload["sha"], status=payload["context"])
