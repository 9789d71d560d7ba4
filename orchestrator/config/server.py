"""The keys of the server's config file, and the variables that its `-env` keys name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rigci.flows import patterns
from rigci.flows.errors import InputError
from rigci.flows.fields import (
    IN_MEMORY,
    Broker,
    ConfigPath,
    Duration,
    Size,
    Strings,
    check_farm_broker,
    one_or_more,
)
from rigci.flows.yamlfile import BadValueError, FileModel, Place, load_file
from rigci.flows.yamltree import Blank
from rigci.orchestrator.config.forge import (
    BaseAddress,
    ForgeConfig,
    LinkRule,
    MergeChecks,
    Text,
)

DAY = 86400.0

GITHUB = "https://github.com"

_SQLITE = "sqlite:///"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _check_listen(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:8700")
    return text


RepoName = Annotated[str, _matching(r"\w[\w.-]{0,99}", "a name of letters, digits, '.', '_', '-'")]

Branch = Annotated[
    str, _matching(r"(?!refs/|-|.*\.\.)[^\s~^:?*\[\\]+", "a branch's plain name, such as main")
]

DatabaseUrl = Annotated[
    str, _matching(r"postgres(ql)?(\+\w+)?://\S*|sqlite:///.+", "postgresql://USER@HOST/NAME")
]

Patterns = Annotated[
    tuple[Annotated[str, AfterValidator(patterns.check)], ...],
    BeforeValidator(lambda value: () if isinstance(value, Blank) else one_or_more(value)),
]


class SecretConfig(FileModel):
    may_be_bare = frozenset({"branches", "tags"})

    value_env: str
    branches: Patterns = ()
    tags: Patterns = ()
    """With neither list, every run of the repository's own code is granted the secret."""

    @model_validator(mode="after")
    def _no_grant_by_accident(self) -> Self:
        if (given := self.may_be_bare & self.model_fields_set) and not (self.branches or self.tags):
            message = "this is empty; list who gets the secret, or remove the key to give it to all"
            raise BadValueError(message, min(given))
        return self


class GreenConfig(FileModel):
    flows: Strings = ()
    branch: Branch | None = None


class NotifyConfig(FileModel):
    url_env: str


class RepoConfig(FileModel):
    clone: Text
    default_branch: Branch = "main"
    poll: Duration | None = None
    test: Literal["merge", "head"] = "merge"
    green: GreenConfig = GreenConfig()
    public: bool = False
    secrets: dict[str, SecretConfig] = Field(default_factory=dict)
    forge: ForgeConfig | None = None
    checks: MergeChecks = MergeChecks()
    links: tuple[LinkRule, ...] = ()
    notify: NotifyConfig | None = None
    admins: Strings = ()
    users: Strings = ()

    @model_validator(mode="after")
    def _green_is_another_branch(self) -> Self:
        if self.green.branch == self.default_branch:
            message = (
                "rigci moves this branch and runs no flow for its pushes, so it cannot be the "
                "default branch; name another, such as viable/strict"
            )
            raise BadValueError(message, "green", "branch")
        return self

    @model_validator(mode="after")
    def _pull_requests_need_a_forge(self) -> Self:
        if not self.forge and (given := {"checks", "links"} & self.model_fields_set):
            raise BadValueError("this is for pull requests, so it needs a `forge`", min(given))
        return self

    @property
    def is_remote(self) -> bool:
        return bool(re.match(r"[^/\\]{2,}:", self.clone))

    @property
    def origin(self) -> str:
        """The address without the credentials that it may hold."""
        address = urlsplit(self.clone)
        if address.scheme not in ("http", "https"):
            return self.clone
        return address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()

    @property
    def folder(self) -> str:
        """What `git clone` would name the checkout."""
        path = self.clone.replace("\\", "/").rstrip("/").removesuffix(".git").rstrip("/")
        return re.split("[/:]", path)[-1]


class LimitsConfig(FileModel):
    log: Annotated[Size, Field(gt=0)] = 2 << 30
    artifacts: Annotated[Size, Field(gt=0)] = 16 << 30
    caches: Annotated[Size, Field(gt=0)] = 10 << 30
    """All keyed caches of one repository."""
    request: Annotated[Size, Field(ge=1024)] = 1 << 20
    """The body of a request that is neither a worker's nor a webhook."""
    token_rate: Annotated[int, Field(ge=1, le=10**9)] = 2000
    anonymous_rate: Annotated[int, Field(ge=1, le=10**9)] = 100
    """Requests a second: for each token, and for each address without a valid one."""


class KeepConfig(FileModel):
    logs: Duration = 90 * DAY
    artifacts: Duration = 30 * DAY
    caches: Duration = 7 * DAY
    runs: Duration = 365 * DAY
    """With their jobs and test results."""
    mirrors: Duration = 14 * DAY
    """For commits that no branch, tag, open pull request or run needs."""


class StorageConfig(FileModel):
    url: Annotated[
        str,
        _matching(r"s3://\w[\w.-]{1,254}(/(?!\.+(/|$))[\w.=-]+)*/?", "s3://BUCKET/PREFIX"),
        AfterValidator(lambda url: url.rstrip("/")),
    ]
    endpoint: BaseAddress | None = None
    direct: bool = True


def _github_address(value: object) -> object:
    return {"true": GITHUB, "false": None}.get(str(value).lower(), value)


class SignInConfig(FileModel):
    oidc: BaseAddress | None = None
    github: Annotated[BaseAddress | None, BeforeValidator(_github_address)] = None
    client_id: Text
    client_secret_env: Text
    groups_claim: Text = "groups"
    admins: Strings = ()
    users: Strings = ()

    @model_validator(mode="after")
    def _one_provider(self) -> Self:
        if (self.oidc is None) == (self.github is None):
            raise ValueError("give either `oidc`, with the issuer's address, or `github: true`")
        if self.github and "groups_claim" in self.model_fields_set:
            raise BadValueError("this is for `oidc`; GitHub has teams", "groups-claim")
        return self

    @property
    def provider(self) -> str:
        return (self.oidc or self.github or "").rstrip("/")


class ServerConfig(FileModel):
    listen: Annotated[str, AfterValidator(_check_listen)] = "127.0.0.1:8700"
    url: BaseAddress | None = None
    data: ConfigPath = Path("data")
    database: DatabaseUrl | None = None
    database_env: str | None = None
    storage: StorageConfig | None = None
    broker: Broker = "redis://127.0.0.1:6379/0"
    broker_env: str | None = None
    lease: Annotated[Duration, Field(ge=1)] = 60
    limits: LimitsConfig = LimitsConfig()
    keep: KeepConfig = KeepConfig()
    log_format: Literal["text", "json"] = "text"
    desk: Literal["user", "admin"] = "user"
    sign_in: SignInConfig | None = None
    repos: dict[RepoName, RepoConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _groups_can_sign_in(self) -> Self:
        holders: dict[Place, SignInConfig | RepoConfig | None] = {("sign-in",): self.sign_in}
        holders |= {("repos", name): repo for name, repo in self.repos.items()}
        groups = {
            group: (*place, key)
            for place, holder in holders.items()
            for key in ("admins", "users")
            for group in getattr(holder, key, ())
        }
        if self.sign_in and not groups:
            raise BadValueError("nobody could sign in; list groups under `users`", "sign-in")
        for group, place in groups.items():
            if not self.sign_in:
                raise BadValueError("these are groups of people, so they need `sign-in`", *place)
            if self.sign_in.github and "/" not in group and not self.organization:
                # Anybody may found an organization, or name a team in one.
                message = f"say whose team {group} is, as ORG/{group}; ORG/* is every member"
                raise BadValueError(message, *place)
        return self

    @property
    def organization(self) -> str | None:
        """The one owner of the repositories on GitHub, whose teams need no prefix."""
        forges = (repo.forge for repo in self.repos.values())
        owners = {one.repo.split("/")[0].lower() for one in forges if one and one.kind == "github"}
        return owners.pop() if len(owners) == 1 else None

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class _ConfigFile(ServerConfig):
    """A file describes a farm, whose server and workers are processes of their own."""

    broker: Annotated[str, AfterValidator(check_farm_broker)] = ServerConfig().broker


def load_config(path: Path) -> ServerConfig:
    config = load_file(path, _ConfigFile)
    folder = path.absolute().parent
    repos = {
        name: repo
        if repo.is_remote
        else repo.model_copy(
            update={"clone": str((folder / os.path.expanduser(repo.clone)).resolve())}
        )
        for name, repo in config.repos.items()
    }
    database = config.database
    if database and database.startswith(_SQLITE):
        database = f"{_SQLITE}{folder / database.removeprefix(_SQLITE)}"
    return config.model_copy(
        update={"repos": repos, "data": folder / config.data, "database": database}
    )


def local_config(
    home: Path, repos: Mapping[str, Path | str], listen: str | None = None
) -> ServerConfig:
    """Single-process mode: SQLite under `home`, the in-memory broker, checkouts as repositories.

    Without `listen` it takes a free port, and its links lead to where `rigci serve` would be.
    """
    defaults = ServerConfig()
    return defaults.model_copy(
        update={
            "listen": listen or "127.0.0.1:0",
            "url": None if listen else f"http://{defaults.listen}",
            "data": home,
            "broker": IN_MEMORY,
            "repos": {name: RepoConfig(clone=str(path)) for name, path in repos.items()},
        }
    )


def from_environment(variable: str, key: str) -> str:
    value = os.environ.get(variable, "")
    if not value.strip():
        raise InputError(f"the config's `{key}` names the variable {variable}, which is not set")
    return value


def broker_url(config: ServerConfig) -> str:
    if not config.broker_env:
        return config.broker
    try:
        return check_farm_broker(from_environment(config.broker_env, "broker-env").strip())
    except ValueError as error:
        raise InputError(f"the variable {config.broker_env} (`broker-env`): {error}") from None


def database_url(config: ServerConfig) -> str:
    if config.database_env:
        return from_environment(config.database_env, "database-env").strip()
    return config.database or f"sqlite:///{config.data / 'rigci.db'}"
