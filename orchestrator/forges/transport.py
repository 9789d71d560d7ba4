"""JSON over HTTP, with paging, conditional requests and a forge's ways of saying "not now"."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import requests

from flows import VERSION
from orchestrator.files.redirects import MOST_REDIRECTS, redirect_within
from orchestrator.forges.protocol import ForgeRefusedError, ForgeUnavailableError

TIMEOUT = (5, 30)
CACHED_BYTES = 32_000_000
LIMIT_WAIT = 60
LONGEST_WAIT = 3600


class Transport:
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
            wait = _asked_wait(response.headers) or LIMIT_WAIT * 2**self._limits_in_a_row
            wait = min(wait, LONGEST_WAIT)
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
