"""`rigci login` and `rigci logout`."""

import hashlib
import os
import secrets
import sys
import threading
import time
from contextlib import suppress
from getpass import getpass
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from rigci.flows.errors import InputError, NotAllowedError, NotFoundError, RigciError
from rigci.home import farm_url, keep_login, logins
from rigci.output import JsonFlag, note, print_json, say

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()

Url = Annotated[str | None, typer.Argument(help="The farm's address; by default the present one.")]

_PATIENCE_SECONDS = 15 * 60


@app.command()
def login(
    url: Url = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the link, to open on any machine.")
    ] = False,
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Keep a token from standard input instead.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Sign in to a farm through a browser. Later commands then talk to that farm."""
    from rigci.client import Client

    with Client(url, "") as stranger:
        url = stranger.url
        try:
            page = stranger.request("GET", "/login")["page"]
        except NotFoundError:
            raise RigciError(f"{url} has no sign-in; set RIGCI_URL and RIGCI_TOKEN") from None
    if url.startswith("http:") and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        note(f"warning: {url} has no TLS, so others on the network can read your token")
    if page and not with_token:
        token = f"rigci_{secrets.token_urlsafe(32)}"
        _show_link(page, hashlib.sha256(token.encode()).hexdigest(), no_browser)
        me = _once_confirmed(url, token)
    else:
        token = _ask_for_token(url)
        me = _me(url, token)
    earlier = logins().get(url)
    keep_login(url, token)
    if earlier and earlier != token:
        with suppress(RigciError):
            _end(url, earlier)
    if farm_url() != url:
        note(f"warning: RIGCI_URL names another place; unset it for commands to talk to {url}")
    if os.environ.get("RIGCI_TOKEN", "").strip():
        note("warning: RIGCI_TOKEN is used in place of this sign-in until you unset it")
    if json:
        print_json({"url": url, **me})
    else:
        say(f"Signed in to {url} as {me['name']}, with {me['rights']}.")
        say("Commands now talk to that farm. For your local runs, put RIGCI_URL= before one.")


@app.command()
def logout(url: Url = None, json: JsonFlag = False) -> None:
    """End the sign-in to a farm, there and on this machine."""
    known = logins()
    url = (url or farm_url() or "").strip().rstrip("/")
    if url not in known:
        places = f"only to {', '.join(known)}; name one of those" if known else "to no farm"
        raise InputError(f"you are signed in {places}")
    keep_login(url, None)
    try:
        _end(url, known[url])
    except RigciError as error:
        raise RigciError(f"the token is deleted here, but the farm was not told: {error}") from None
    if json:
        print_json({"url": url})
    else:
        say(f"Signed out of {url}.")


def _show_link(page: str, digest: str, no_browser: bool) -> None:
    import webbrowser

    link, code = f"{page}?for={digest}", f"{digest[:4]}-{digest[4:8]}".upper()
    note(f"Open this link in a browser, on any machine, and confirm the code {code}:\n\n  {link}\n")
    # Without a desktop, Python would start a text browser in this very terminal.
    desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    at_hand = "BROWSER" in os.environ or (desktop and "SSH_CONNECTION" not in os.environ)
    if at_hand and not no_browser and link.startswith(("https://", "http://")):
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _once_confirmed(url: str, token: str) -> "Json":
    from rigci.client import patiently

    end = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < end:
        with suppress(NotAllowedError):
            return patiently(lambda: _me(url, token), 60)
        time.sleep(1)
    raise RigciError("nobody confirmed the link in 15 minutes; run `rigci login` again")


def _ask_for_token(url: str) -> str:
    token = ""
    with suppress(EOFError):
        token = getpass(f"Your token for {url}: ") if sys.stdin.isatty() else sys.stdin.readline()
    if not token.strip():
        raise InputError("no token was given; an admin makes one with `rigci token create`")
    return token.strip()


def _me(url: str, token: str) -> "Json":
    from rigci.client import Client

    with Client(url, token) as client:
        return dict(client.request("GET", "/me"))


def _end(url: str, token: str) -> None:
    from rigci.client import Client

    with Client(url, token) as client, suppress(NotAllowedError):  # It has ended already.
        client.request("POST", "/logout")
