"""`rigci doctor`, `backup`, `restore`, `storage`, `audit`, `incidents` and `token`.

`token` works on the database, so it needs neither a running server nor a token.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect
from rigci.flows.errors import InputError, RigciError
from rigci.output import JsonFlag, ago, filled, handed_on, print_json, print_table, say
from rigci.signals import interrupting

if TYPE_CHECKING:
    from rigci.client import Json
    from rigci.orchestrator.farm import Farm

app = typer.Typer()

Config = Annotated[Path, typer.Option(metavar="FILE", help="The server's config file.")]


@app.command()
def doctor(
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="A server's or a worker's config file.")
    ],
    json: JsonFlag = False,
) -> None:
    """Check all that a server or worker needs, and say how to mend it. It changes nothing."""
    from rigci.doctor import examine

    findings = examine(config)
    failed = [finding.check for finding in findings if finding.state == "failed"]
    if json:
        print_json({"ok": not failed, "checks": [asdict(finding) for finding in findings]})
    else:
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            say(f"{finding.state:<7}  {finding.check:<{width}}  {finding.detail}")
            if finding.remedy:
                say(f"{'':<{width + 9}}  -> {finding.remedy}")
    if failed:
        raise RigciError(f"these checks failed: {', '.join(failed)}")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.gz file to write.")],
    config: Config,
    json: JsonFlag = False,
) -> None:
    """Save a farm's database, logs, artifacts and mirrors in one file. It may be serving."""
    from rigci.orchestrator.config.server import load_config
    from rigci.orchestrator.operations.backup import back_up

    with interrupting():
        contents = back_up(load_config(config), file)
    size = file.stat().st_size
    if json:
        print_json({"file": str(file), "bytes": size, **contents.model_dump(mode="json")})
    else:
        say(f"Wrote {file} ({size / 1e6:,.1f} MB; runs: {contents.runs}, files: {contents.files}).")


@app.command("restore")
def restore_farm(
    file: Annotated[Path, typer.Argument(help="A file that `rigci backup` wrote.")],
    config: Config,
    json: JsonFlag = False,
) -> None:
    """Fill a new, empty farm from a backup, before its server first starts."""
    from rigci.orchestrator.config.server import load_config
    from rigci.orchestrator.operations.backup import restore

    with interrupting():
        contents = restore(load_config(config), file)
    if json:
        print_json({"file": str(file), **contents.model_dump(mode="json")})
    else:
        counts = f"runs: {contents.runs}, files: {contents.files}"
        say(f"Restored the farm as it was at {contents.created:%F %R} UTC ({counts}).")


storage = typer.Typer(no_args_is_help=True, help="Move a farm's files to an S3-compatible store.")

app.add_typer(storage, name="storage")


@storage.command("move")
def move_files(
    config: Config,
    copy: Annotated[
        bool, typer.Option("--copy", help="Leave them in the folder too, while a server uses it.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Move the data folder's logs and artifacts to the config's `storage`. It can be resumed."""
    from rigci.orchestrator.operations.storage import Moved, move

    def counts(moved: Moved) -> str:
        return f"files: {moved.files:,}; sent: {moved.bytes / 1e6:,.1f} MB"

    def tell(moved: Moved) -> None:
        if not json and moved.files % 2000 == 0:
            say(f"So far, {counts(moved)}")

    with interrupting(), _open(config) as farm:
        moved = move(farm, copy=copy, tell=tell)
    if json:
        print_json(moved.model_dump(mode="json"))
    elif copy:
        say(f"Copied ({counts(moved)}). To finish, stop the servers and run this without --copy.")
    else:
        say(f"Moved ({counts(moved)}). Servers with this `storage` can start now.")


@app.command()
def audit(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many entries.")] = 50,
    before: Annotated[
        int | None, typer.Option(metavar="ID", min=0, help="Only entries older than this one.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List who approved, muted, drained or made a token, newest first. For admins."""
    with connect() as client:
        entries = client.audit(limit=limit, before=before)
    if json:
        print_json(entries)
        return
    words = ["actor", "action", "subject", "detail"]
    rows = ([e["id"], e["time"][:19].replace("T", " "), *map(e.get, words)] for e in entries)
    print_table(["id", "utc", *words], rows, "No entries.")


incidents = typer.Typer()

app.add_typer(incidents, name="incidents")


@incidents.callback(invoke_without_command=True)
def list_incidents(
    context: typer.Context,
    closed: Annotated[bool, typer.Option("--all", help="Include closed incidents.")] = False,
    json: JsonFlag = False,
) -> None:
    """List incidents, which every open pull request shows; open or close one."""
    if handed_on(context, json):
        return
    with connect() as client:
        found = client.request("GET", "/incidents", params={"closed": closed})
    if json:
        print_json(found)
        return
    empty = 'No incident is open. `rigci incidents open "TITLE"` opens one.'
    print_table(["id", "state", "repo", "opened", "by", "title"], map(_row, found), empty)


@incidents.command("open")
def open_(
    title: Annotated[str, typer.Argument(help="What authors should know, in one line.")],
    repo: Annotated[
        str | None, typer.Option(callback=filled, help="The one repository it concerns.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="Where to read more.")] = None,
    block: Annotated[bool, typer.Option("--block", help="Pause merging until closed.")] = False,
    json: JsonFlag = False,
) -> None:
    """Tell every open pull request that something is wrong."""
    body = {"title": title, "repo": repo, "url": url, "blocking": block}
    with connect() as client:
        incident = client.request("POST", "/incidents", body=body)
    if json:
        print_json(incident)
    else:
        effect = ", which pauses merging" if block else ""
        say(f"Opened incident {incident['id']}{effect}.")


@incidents.command()
def close(
    incident_id: Annotated[
        int, typer.Argument(metavar="ID", help="As `rigci incidents` lists it.")
    ],
    json: JsonFlag = False,
) -> None:
    """End an incident."""
    with connect() as client:
        incident = client.request("POST", f"/incidents/{incident_id}/close")
    if json:
        print_json(incident)
    else:
        say(f"Closed incident {incident_id}.")


def _row(incident: "Json") -> list[object]:
    state = "blocking" if incident["blocking"] else "open"
    return [
        incident["id"],
        "closed" if incident["closed"] else state,
        incident["repo"] or "all",
        ago(incident["opened"]),
        incident["opened_by"],
        incident["title"],
    ]


token = typer.Typer(no_args_is_help=True, help="Create, list and revoke a farm's tokens.")

app.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(help="A person's name, or the worker's `name`.")]


class RoleChoice(StrEnum):
    ADMIN = "admin"
    USER = "user"
    WORKER = "worker"


@token.command()
def create(
    name: Name,
    role: Annotated[RoleChoice, typer.Option(help="What its bearer may do.")],
    config: Config,
    repo: Annotated[
        list[str] | None, typer.Option(help="Limit it to this repository. May be repeated.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long it lasts, such as 12h or 90d.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    from rigci.flows.fields import parse_duration

    try:
        seconds = None if expires is None else parse_duration(expires)
    except InputError as error:
        raise InputError(f"--expires: {error}") from None
    secret = create_token(config, name, role, repo or (), seconds)
    if json:
        print_json({"name": name, "role": role, "token": secret})
    else:
        say(secret)


@token.command("list")
def list_tokens(config: Config, json: JsonFlag = False) -> None:
    """List tokens by name."""
    from rigci.orchestrator.store import tokens

    with _open(config) as farm, farm.read() as db:
        found = [info.model_dump(mode="json") for info in tokens.listing(db)]
    if json:
        print_json(found)
        return
    times = ["created", "expires", "revoked"]
    rows = (
        [t["name"], t["role"], ", ".join(t["repos"]) or "all", *(ago(t[key]) for key in times)]
        for t in found
    )
    empty = "No tokens. `rigci token create` makes one."
    print_table(["name", "role", "repos", *times], rows, empty)


@token.command()
def revoke(name: Name, config: Config, json: JsonFlag = False) -> None:
    """Make a token useless at once, or end all sessions of the person of that name."""
    from rigci.home import user
    from rigci.orchestrator.store import tokens

    with _open(config) as farm, farm.write() as db:
        tokens.revoke(db, name, actor=user(), now=farm.now())
    if json:
        print_json({"name": name, "revoked": True})
    else:
        say(f"Revoked the token of {name}.")


def create_token(
    config: Path, name: str, role: str, repos: Sequence[str] = (), seconds: float | None = None
) -> str:
    from rigci.home import user
    from rigci.orchestrator.model.records import Role
    from rigci.orchestrator.store import tokens

    with _open(config) as farm, farm.write() as db:
        for repo in repos:
            farm.repo(repo)
        now = farm.now()
        expires = now + timedelta(seconds=seconds) if seconds else None
        return tokens.create(
            db, name, Role(role), actor=user(), now=now, repos=repos, expires=expires
        )


def _open(config: Path) -> "closing[Farm]":
    from rigci.orchestrator.config.server import load_config
    from rigci.orchestrator.farm import Farm

    return closing(Farm(load_config(config)))
