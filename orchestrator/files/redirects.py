"""Following a renamed repository, without taking its credentials to another host."""

from urllib.parse import urljoin, urlsplit

import requests

MOST_REDIRECTS = 5
_REFS = "/info/refs?service=git-upload-pack"


def redirect_within(base: str, response: requests.Response) -> str | None:
    """Where to repeat the request, if that has the base's scheme, host and port."""
    if not response.is_redirect or response.status_code == requests.codes.see_other:
        return None
    try:
        moved = urljoin(response.url, response.headers["Location"])
        return moved if _site(moved) == _site(base) else None
    except ValueError:
        return None


def moved_clone(clone: str, authorization: str) -> str | None:
    """The new address of a git repository that has moved on its host."""
    headers = {"Authorization": authorization, "User-Agent": "git/rigci"}
    url = asked = clone.rstrip("/") + _REFS
    for _ in range(MOST_REDIRECTS):
        try:
            with requests.get(
                url, headers=headers, allow_redirects=False, stream=True, timeout=30
            ) as response:
                moved = redirect_within(clone, response)
        except requests.RequestException:
            return None
        if moved is None:
            break
        url = moved
    return url.partition("/info/refs")[0] if url != asked else None


def _site(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    # With any user name, behind which parsers disagree about where the host starts.
    return parts.scheme, parts.netloc.lower().removesuffix(usual_port)
