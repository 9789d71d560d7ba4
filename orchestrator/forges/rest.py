"""The calls that GitHub and Gitea have in common."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import quote

from orchestrator.config.forge import ForgeConfig
from orchestrator.forges.protocol import (
    Check,
    Comment,
    ForgeRefusedError,
    Pull,
    Review,
    Stance,
    State,
    cut,
)
from orchestrator.forges.transport import Transport

DESCRIPTION_BYTES = 140
NAME_BYTES = 255


class RestForge(ABC):
    page_size: ClassVar[Mapping[str, int]]

    def __init__(self, config: ForgeConfig, token: Callable[[], str]) -> None:
        self._token = token
        self._http = Transport(config.api, lambda: f"Bearer {token()}")
        self._repo = f"/repos/{config.repo}"

    @abstractmethod
    def _stance(self, review: Mapping[str, Any]) -> Stance | None: ...

    @cached_property
    def _own_login(self) -> str:
        return _login(self._http.get("/user"))

    def _list(self, path: str, **query: str) -> Iterator[Any]:
        return self._http.pages(self._repo + path, **self.page_size, **query)

    def full_name(self) -> str:
        return str(self._http.get(self._repo)["full_name"])

    def open_pulls(self) -> list[Pull]:
        return [_pull(fields) for fields in self._list("/pulls", state="open")]

    def pull(self, number: int) -> Pull:
        return _pull(self._http.get(f"{self._repo}/pulls/{number}"))

    def comments(self, number: int) -> list[Comment]:
        return [
            Comment(
                id=fields["id"],
                author=_login(fields["user"]),
                body=fields.get("body") or "",
                created=fields["created_at"],
            )
            for fields in self._list(f"/issues/{number}/comments")
        ]

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(author=_login(fields["user"]), stance=stance)
            for fields in self._list(f"/pulls/{number}/reviews")
            if (stance := self._stance(fields))
        ]

    def logins(self, number: int) -> dict[str, str]:
        return {
            fields["commit"]["author"]["email"].lower(): login
            for fields in self._list(f"/pulls/{number}/commits")
            if (login := _login(fields["author"]))
        }

    def labels(self) -> list[str]:
        return [label["name"] for label in self._list("/labels")]

    def can_write(self, login: str) -> bool:
        if not login:
            return False
        try:
            path = f"{self._repo}/collaborators/{quote(login, safe='')}/permission"
            return self._http.get(path)["permission"] in ("write", "admin", "owner")
        except ForgeRefusedError as error:
            if error.status == 404:
                return False
            raise

    def state_of(self, commit: str, name: str) -> State | None:
        statuses = [s for s in self._list(f"/commits/{commit}/statuses") if s["context"] == name]
        if not statuses:
            return None
        latest = max(statuses, key=lambda status: status["id"])
        # Gitea calls the field `status`, and knows more states.
        word = latest.get("state") or latest["status"]
        if word == "skipped":
            return State.SUCCESS
        return State(word) if word in list(State) else State.FAILURE

    def put_comment(self, number: int, body: str, known: int | None) -> int:
        edit = {"body": body}
        if known and self._edit(f"{self._repo}/issues/comments/{known}", edit):
            return known
        # An earlier request may have arrived although its answer did not.
        marker = body.partition("\n")[0]
        for comment in self.comments(number):
            is_ours = comment.body.startswith(marker) and comment.author == self._own_login
            if is_ours and self._edit(f"{self._repo}/issues/comments/{comment.id}", edit):
                return comment.id
        path = f"{self._repo}/issues/{number}/comments"
        return int(self._http.send("POST", path, edit)["id"])

    def _edit(self, path: str, fields: Mapping[str, object]) -> Any:
        """The thing as it now is, or None if it has been deleted."""
        try:
            return self._http.send("PATCH", path, fields)
        except ForgeRefusedError as error:
            if error.status == 404:
                return None
            raise

    def put_check(self, check: Check, known: int | None) -> int | None:
        # GitHub refuses a description with characters of four bytes, such as most emoji.
        description = "".join(c if ord(c) <= 0xFFFF else "?" for c in check.description)
        status = {
            "context": cut(check.name, NAME_BYTES),
            "state": check.state,
            "description": cut(description, DESCRIPTION_BYTES),
            "target_url": check.url,
        }
        self._http.send("POST", f"{self._repo}/statuses/{check.commit}", status)
        return None

    def add_label(self, number: int, label: str) -> None:
        self._http.send("POST", f"{self._repo}/issues/{number}/labels", {"labels": [label]})

    def git_authorization(self) -> str:
        return "Basic " + base64.b64encode(f"x-access-token:{self._token()}".encode()).decode()


def _login(user: Mapping[str, Any] | None) -> str:
    """Empty for an account that was deleted, or a commit author who has none."""
    return str((user or {}).get("login", ""))


def _pull(fields: Mapping[str, Any]) -> Pull:
    head, base = fields["head"], fields["base"]
    same_repo = head["repo"] and head["repo"]["id"] == base["repo"]["id"]
    # On Gitea any reader can open a pull request without a fork, by pushing to refs/for/BRANCH.
    has_branch = not head["ref"].startswith("refs/")
    return Pull(
        number=fields["number"],
        url=fields["html_url"],
        title=fields["title"],
        body=fields["body"] or "",
        author=_login(fields["user"]),
        open=fields["state"] == "open",
        head=head["sha"],
        branch=head["ref"],
        base_branch=base["ref"],
        fork=not (same_repo and has_branch),
        labels=tuple(label["name"] for label in fields["labels"] or ()),
        updated=fields["updated_at"],
    )
