"""`rigci token`. It works on the database, so it needs neither a running server nor a token."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.output import JsonFlag, ago, print_json, print_table, say

if TYPE_CHECKING:
    from orchestrator.farm import Farm

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Create, list and revoke a farm's tokens.")
app.add_typer(token, name="token")

Config = Annotated[Path, typer.Option(metavar="FILE", help="The server's config file.")]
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
    json: JsonFlag = False,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    secret = create_token(config, name, role)
    if json:
        print_json({"name": name, "role": role, "token": secret})
    else:
        say(secret)


@token.command("list")
def listing(config: Config, json: JsonFlag = False) -> None:
    """List tokens by name."""
    from orchestrator.store import tokens

    with _open(config) as farm, farm.read() as db:
        found = [info.model_dump(mode="json") for info in tokens.listing(db)]
    if json:
        print_json(found)
        return
    rows = ([t["name"], t["role"], ago(t["created"]), ago(t["revoked"])] for t in found)
    empty = "No tokens. `rigci token create` makes one."
    print_table(["name", "role", "created", "revoked"], rows, empty)


@token.command()
def revoke(name: Name, config: Config, json: JsonFlag = False) -> None:
    """Make a token useless, at once."""
    from orchestrator.store import tokens
    from rigci.home import user

    with _open(config) as farm, farm.write() as db:
        tokens.revoke(db, name, actor=user(), now=farm.now())
    if json:
        print_json({"name": name, "revoked": True})
    else:
        say(f"Revoked the token of {name}.")


def create_token(config: Path, name: str, role: str) -> str:
    from orchestrator.model.records import Role
    from orchestrator.store import tokens
    from rigci.home import user

    with _open(config) as farm, farm.write() as db:
        return tokens.create(db, name, Role(role), actor=user(), now=farm.now())


def _open(config: Path) -> "closing[Farm]":
    from orchestrator.config.server import load_config
    from orchestrator.farm import Farm

    return closing(Farm(load_config(config)))
