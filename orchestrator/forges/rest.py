"""The calls that GitHub and Gitea share, with paging and a forge's ways of saying "not now"."""

import base64
import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import count
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

import requests

from rigci import VERSION
from rigci.flows.backoff import Backoff
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.files.redirects import MOST_REDIRECTS, redirect_within
from rigci.orchestrator.forges.protocol import (
    Check,
    Comment,
    ForgeRefusedError,
    ForgeUnavailableError,
    Pull,
    Review,
    Stance,
    State,
    cut,
)
from rigci.orchestrator.forges.webhooks import EventReader

TIMEOUT = (5, 30)

CACHED_BYTES = 32_000_000

AFTER_LIMIT = Backoff(first=60, longest=3600)


class RestClient:
    def __init__(self, api: str, authorization: Callable[[], str]) -> None:
        self._api = api.rstrip("/")
        self._authorization = authorization
        self.on_unauthorized: Callable[[], None] = lambda: None
        self._session = requests.Session()
        self._session.headers["Accept"] = "application/vnd.github+json, application/json"
        self._session.headers["User-Agent"] = f"rigci/{VERSION}"
        self._lock = threading.Lock()
        self._cache: OrderedDict[str, requests.Response] = OrderedDict()
        self._cached_bytes = 0
        self._silent_until = 0.0
        self._limits_in_a_row = 0

    def get(self, path: str, **query: str | int) -> Any:
        return _json(self._get(path, query))

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """Every item of a list. Link addresses are not followed: the token would go with them."""
        seen = 0
        for page in count(1):
            response = self._get(path, {**query, "page": page})
            items = _json(response) or []
            yield from items
            seen += len(items)
            # Some of Gitea's lists give only their length.
            total = _number(response.headers.get("X-Total-Count")) or 0
            if not items or ("next" not in response.links and seen >= total):
                return

    def send(self, method: str, path: str, body: Mapping[str, object]) -> Any:
        return _json(self._request(method, path, json=body))

    def _get(self, path: str, query: Mapping[str, str | int]) -> requests.Response:
        """GitHub does not count an answer of "not modified" against its rate limit."""
        key = f"{path} {query}"
        cached = self._cache.get(key)
        headers = {"If-None-Match": cached.headers["ETag"]} if cached else {}
        response = self._request("GET", path, params=query, headers=headers)
        if cached and response.status_code == 304:
            # An unchanged page may have gained a successor, which only a new Link would show.
            if "next" not in cached.links and _is_full(cached, query):
                return self._request("GET", path, params=query)
            response = cached
        if "ETag" in response.headers:
            self._remember(key, response)
        return response

    def _remember(self, key: str, response: requests.Response) -> None:
        with self._lock:
            if replaced := self._cache.pop(key, None):
                self._cached_bytes -= len(replaced.content)
            self._cache[key] = response
            self._cached_bytes += len(response.content)
            while self._cached_bytes > CACHED_BYTES:
                self._cached_bytes -= len(self._cache.popitem(last=False)[1].content)

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._authorization()
        return request

    def _follow(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        """Follows a renamed repository, but only on the API's host, since the token goes along."""
        for _ in range(MOST_REDIRECTS):
            try:
                # requests would turn a POST into a GET, which would then seem to have worked.
                response = self._session.request(
                    method,
                    url,
                    auth=self._authorize,
                    timeout=TIMEOUT,
                    allow_redirects=False,
                    **options,
                )
            except requests.RequestException as error:
                problem = f"cannot reach {url}: {type(error).__name__}"
                raise ForgeUnavailableError(problem) from error
            moved = redirect_within(self._api, response)
            if moved is None:
                break
            url = moved
            if urlsplit(moved).query:
                options = {**options, "params": None}
        return response

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        if (wait := self._silent_until - time.monotonic()) > 0:
            raise ForgeUnavailableError(f"{self._api} is rate-limiting for {wait:.0f} s", wait)
        url = self._api + path
        response = self._follow(method, url, options)
        status = response.status_code
        if status < 300 or status == 304:
            self._limits_in_a_row = 0
            return response
        problem = f"{method} {url} answered {status}: {_explanation(response)}"
        if _is_limit(response):
            wait = _asked_wait(response.headers) or AFTER_LIMIT.after(self._limits_in_a_row)
            wait = min(wait, AFTER_LIMIT.longest)
            self._limits_in_a_row += 1
            self._silent_until = time.monotonic() + wait
            raise ForgeUnavailableError(problem, wait)
        if status == 401:
            self.on_unauthorized()
        if status >= 500 or status in (401, 408):
            raise ForgeUnavailableError(problem)
        raise ForgeRefusedError(problem, status)


def _json(response: requests.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        problem = f"{response.url} did not answer with JSON; check `forge.api`"
        raise ForgeUnavailableError(problem) from error


def _is_full(page: requests.Response, query: Mapping[str, str | int]) -> bool:
    return "per_page" in query and len(_json(page)) == query["per_page"]


def _explanation(response: requests.Response) -> str:
    if response.is_redirect:
        moved = response.headers["Location"][:300]
        return f"it has moved to {moved}; correct `forge.api` or `forge.repo`"
    try:
        body = response.json()
        message, errors = str(body.get("message") or response.reason)[:300], body.get("errors")
    except (ValueError, AttributeError):
        return response.reason
    if not errors:
        return message
    details = "; ".join(map(_detail, errors if isinstance(errors, list) else [errors]))
    return f"{message} ({details[:700]})"


def _detail(error: object) -> str:
    """GitHub gives objects that name a field and a code, or plain text."""
    if not isinstance(error, dict):
        return str(error)
    parts = (error.get("field"), error.get("message") or error.get("code"))
    return ": ".join(str(part) for part in parts if part) or str(error)


def _is_limit(response: requests.Response) -> bool:
    if response.status_code != 403:
        return response.status_code == 429
    return (
        "Retry-After" in response.headers
        or response.headers.get("X-RateLimit-Remaining") == "0"
        or "rate limit" in _explanation(response).lower()
    )


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    if (seconds := _number(headers.get("Retry-After"))) is not None:
        return max(seconds, 1)
    reset = _number(headers.get("X-RateLimit-Reset"))
    if reset is None or headers.get("X-RateLimit-Remaining") != "0":
        return None
    try:
        their_now = parsedate_to_datetime(headers["Date"]).timestamp()
    except (KeyError, ValueError):
        their_now = time.time()
    return max(reset - their_now, 1)


def _number(header: str | None) -> int | None:
    return int(header) if header and header.isdecimal() else None


DESCRIPTION_BYTES = 140

NAME_BYTES = 255


class RestForge(ABC):
    page_size: ClassVar[Mapping[str, int]]
    events: ClassVar[Mapping[str, EventReader]]
    """How to read each of the webhooks that matter, by the forge's name for its event."""

    def __init__(self, config: ForgeConfig, token: Callable[[], str]) -> None:
        self._token = token
        self._http = RestClient(config.api, lambda: f"Bearer {token()}")
        self._repo = f"/repos/{config.repo}"

    @abstractmethod
    def _stance(self, review: Mapping[str, Any]) -> Stance | None: ...

    @abstractmethod
    def merged_pull(self, commit: str, later: Sequence[str]) -> Pull | None: ...

    @cached_property
    def _own_login(self) -> str:
        return _login(self._http.get("/user"))

    def _list(self, path: str, **query: str) -> Iterator[Any]:
        return self._http.pages(self._repo + path, **self.page_size, **query)

    def _find(self, path: str, **query: str) -> Any:
        """None if there is no such thing. GitHub answers 422 for a commit that it lacks."""
        try:
            return self._http.get(self._repo + path, **query)
        except ForgeRefusedError as error:
            if error.status in (404, 422):
                return None
            raise

    def full_name(self) -> str:
        return str(self._http.get(self._repo)["full_name"])

    def open_pulls(self) -> list[Pull]:
        return [read_pull(fields) for fields in self._list("/pulls", state="open")]

    def pull(self, number: int) -> Pull:
        return read_pull(self._http.get(f"{self._repo}/pulls/{number}"))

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


def read_pull(fields: Mapping[str, Any]) -> Pull:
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
        # While it is open, GitHub names a trial merge here.
        merged_as=fields["merge_commit_sha"] if fields.get("merged_at") else None,
    )
