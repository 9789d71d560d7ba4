"""The parts of a repository's settings that concern its forge: `forge`, `checks` and `links`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rigci.flows.fields import ConfigPath, Strings
from rigci.flows.yamlfile import FileModel

GITHUB_API = "https://api.github.com"
HOST_AND_PORT = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:[0-9]{1,5})?"


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text):
        raise ValueError("must be an address that starts with https:// or http://")
    return text


def _base_address(text: str) -> str:
    if not re.fullmatch(rf"https?://([^/@]*@)?{HOST_AND_PORT}(/[^?#]*)?", text):
        raise ValueError("expected https://HOST[:PORT][/PATH], with no `?` or `#`")
    return text


WebAddress = Annotated[str, AfterValidator(_web_address)]
BaseAddress = Annotated[WebAddress, AfterValidator(_base_address)]
"""One to which paths are added."""
Text = Annotated[str, Field(min_length=1)]


class AppConfig(FileModel):
    """A GitHub App. Its installation is looked up from the repository."""

    id: Text
    key_env: Text | None = None
    key_file: ConfigPath | None = None

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if (self.key_env is None) == (self.key_file is None):
            raise ValueError("give the App's private key by either `key-env` or `key-file`")
        return self


class ForgeConfig(FileModel):
    kind: Literal["github", "gitea"]
    repo: str
    api: BaseAddress = GITHUB_API
    token_env: Text | None = None
    app: AppConfig | None = None
    webhook_secret_env: Text | None = None
    """Without it every webhook is refused, and only polling notices changes."""

    @field_validator("repo")
    @classmethod
    def _owner_and_name(cls, repo: str) -> str:
        parts = repo.split("/")
        if len(parts) != 2 or not all(parts) or any(mark in repo for mark in " ?#:"):
            raise ValueError("must be OWNER/NAME, as in `acme/runtime`")
        return repo

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if self.kind == "gitea" and not self.api.rstrip("/").endswith("/api/v1"):
            raise ValueError("Gitea needs `api`, as in `https://git.example.org/api/v1`")
        if self.kind == "gitea" and self.app:
            raise ValueError("only GitHub has Apps; give Gitea a `token-env`")
        if (self.token_env is None) == (self.app is None):
            raise ValueError("give either `token-env` or, for GitHub, `app`")
        return self


class LabelCheck(FileModel):
    prefix: Annotated[Strings, Field(min_length=1)]
    """A label must start with one of these."""

    @field_validator("prefix")
    @classmethod
    def _says_something(cls, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        if not all(prefix.strip() for prefix in prefixes):
            raise ValueError("an empty prefix would let any label through")
        return prefixes


class ClaCheck(FileModel):
    signers: Text | None = None
    """A file on the target branch, with one login or e-mail address a line."""
    status: Text | None = None
    """The name of another service's commit status."""
    url: WebAddress | None = None
    """Where to sign."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.signers is None) == (self.status is None):
            raise ValueError("give either `signers` (a file) or `status` (another service's)")
        return self


class MergeChecks(FileModel):
    label: LabelCheck | None = None
    cla: ClaCheck | None = None
    reviews: int = Field(default=0, ge=0)
    """How many people with write permission must approve."""


class LinkRule(FileModel):
    """Shows what follows `keyword` in a pull request's text or commit messages as a link."""

    keyword: Text
    url: WebAddress | None = None
    """Holds `{id}`. Without it, `#12` links to the forge's own issue or pull request."""

    @field_validator("url")
    @classmethod
    def _has_a_place_for_the_id(cls, url: str | None) -> str | None:
        if url and "{id}" not in url:
            raise ValueError("must hold {id}, as in `https://reviews.example.org/{id}`")
        return url
