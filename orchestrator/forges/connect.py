"""From a repository's settings to its forge."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from rigci.flows.errors import InputError
from rigci.orchestrator.config.forge import AppConfig, ForgeConfig
from rigci.orchestrator.config.server import from_environment
from rigci.orchestrator.forges import webhooks
from rigci.orchestrator.forges.gitea import Gitea
from rigci.orchestrator.forges.github import GitHub, GitHubApp
from rigci.orchestrator.forges.protocol import Webhook, WritableForge

_KINDS: dict[str, type[GitHub | Gitea]] = {"github": GitHub, "gitea": Gitea}


def connect(config: ForgeConfig) -> WritableForge:
    """Reads the credentials, and makes no request."""
    if config.app:
        return GitHubApp(config, config.app.id, _private_key(config.app))
    token = from_environment(config.token_env or "", "token-env").strip()
    if not token.isascii() or len(token.split()) != 1:
        raise InputError(f"${config.token_env} is not a token: it holds spaces or odd characters")
    return _KINDS[config.kind](config, lambda: token)


def read_webhook(
    config: ForgeConfig, headers: Mapping[str, str], body: bytes, secret: str
) -> Webhook | None:
    """None for an event of no interest. Raises if it is not signed with the secret."""
    return webhooks.read(_KINDS[config.kind].events, headers, body, secret)


def serves_git(config: ForgeConfig, clone: str) -> bool:
    """Whether git may use the forge's credential for this address.

    The credential goes to no other host, and does not replace one in the address.
    """
    git, api = urlsplit(clone), urlsplit(config.api)
    return git.scheme == api.scheme and api.netloc in (git.netloc, f"api.{git.netloc}")


def _private_key(app: AppConfig) -> str:
    if app.key_file is None:
        return from_environment(app.key_env or "", "key-env")
    try:
        return app.key_file.read_text(errors="replace")
    except OSError as error:
        raise InputError(f"cannot read the App's key {app.key_file}: {error.strerror}") from error
