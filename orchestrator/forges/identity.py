"""Asking an OpenID Connect provider, or GitHub, who a person is and which groups they are in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    MismatchingIssuerError,
    OAuth2Mixin,
    OAuthError,
    OpenIDMixin,
)
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.discovery import get_well_known_url

from rigci.flows.errors import NotAllowedError, RigciError
from rigci.orchestrator.config.forge import GITHUB_API
from rigci.orchestrator.config.server import GITHUB, SignInConfig, from_environment

CALLBACK = "/sign-in/callback"

_SECONDS = 10
_SCOPES = ("openid", "profile", "email", "groups", "offline_access")
_PASSING = ("server_error", "temporarily_unavailable")

Grant = Mapping[str, Any]
"""The provider's tokens, with which it can be asked about the person again."""


class SignInRefusedError(NotAllowedError):
    """The provider does not vouch for the person, or no longer."""

    @property
    def blames_client(self) -> bool:
        # Gitea has one error for a wrong secret and a wrong code, and differs only in its words.
        signs = ("invalid_client", "incorrect_client_credentials", "client secret")
        return any(sign in str(self) for sign in signs)


class ProviderError(RigciError):
    """The provider says neither yes nor no."""


class GarbledError(ProviderError):
    """It answers with something else, as Gitea does with a page for a disabled account."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    subject: str
    """Unlike the login, it never changes and is never another person's."""
    login: str
    groups: tuple[str, ...]
    grant: Grant


class _App(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = OAuth2Session


class Provider:
    """OpenID Connect, by the authorization code flow with PKCE."""

    def __init__(self, config: SignInConfig) -> None:
        self.config = config
        self.secret = from_environment(config.client_secret_env, "client-secret-env").strip()
        self._app = _App(
            FrameworkIntegration("rigci"),
            client_id=config.client_id,
            client_secret=self.secret,
            client_kwargs={"code_challenge_method": "S256", "default_timeout": _SECONDS},
            **self._endpoints(),
        )

    def _endpoints(self) -> dict[str, Any]:
        return {"server_metadata_url": get_well_known_url(self.config.provider, external=True)}

    def _asked_for(self, nonce: str) -> dict[str, str]:
        # Some providers refuse a scope that they do not know.
        known = ("openid", *self._app.load_server_metadata().get("scopes_supported", _SCOPES))
        return {"scope": " ".join(scope for scope in _SCOPES if scope in known), "nonce": nonce}

    def address(self, callback: str, *, state: str, nonce: str, verifier: str) -> str:
        """Where to send the browser."""
        with self._asking():
            asked = {"state": state, "code_verifier": verifier, **self._asked_for(nonce)}
            return str(self._app.create_authorization_url(callback, **asked)["url"])

    def redeem(self, callback: str, code: str, *, nonce: str, verifier: str) -> Identity:
        with self._asking():
            grant = self._app.fetch_access_token(callback, code=code, code_verifier=verifier)
            claims = self._app.parse_id_token(grant, nonce) if self.config.oidc else None
            if self.config.oidc and not claims:
                raise SignInRefusedError(f"{self.config.provider} sent no ID token")
            return self._identity({**grant, "userinfo": claims}, claims or {})

    def recheck(self, grant: Grant) -> Identity:
        with self._asking():
            claims = None
            if refresh := grant.get("refresh_token"):
                new = self._app.fetch_access_token(
                    grant_type="refresh_token", refresh_token=refresh
                )
                if grant["userinfo"]:
                    claims = self._app.parse_refreshed_id_token(new, grant["userinfo"])
                grant = {**grant, **new}
            return self._identity(grant, claims or {})

    def _identity(self, grant: Grant, claims: Mapping[str, Any]) -> Identity:
        """`claims` are those of a new ID token. An old one may name groups that were left."""
        if "userinfo_endpoint" in self._app.load_server_metadata():
            claims = {**claims, **self._app.userinfo(token=_bearer(grant))}
        subject = grant["userinfo"]["sub"]
        groups = claims.get(self.config.groups_claim) or ()
        return Identity(
            subject=f"{self.config.provider} {subject}",
            login=str(claims.get("preferred_username") or claims.get("email") or subject),
            groups=(groups,) if isinstance(groups, str) else tuple(map(str, groups)),
            grant=grant,
        )

    @contextmanager
    def _asking(self) -> Iterator[None]:
        where = self.config.provider
        try:
            yield
        except MismatchingIssuerError as error:
            raise ProviderError(f"{where} is not its own issuer: {error.description}") from None
        except OAuthError as error:
            kind = ProviderError if error.error in _PASSING else SignInRefusedError
            raise kind(f"{where} refused: {str(error).rstrip(': ')}") from None
        except requests.HTTPError as error:
            status = error.response.status_code
            # GitHub's 403 is mostly a rate limit.
            refused = status == 401 or (status == 403 and self.config.oidc)
            kind = SignInRefusedError if refused else ProviderError
            raise kind(f"{where} answered with HTTP {status}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise GarbledError(f"{where} does not answer as a sign-in provider does") from error
        except requests.RequestException as error:
            raise ProviderError(f"cannot reach {where}: {type(error).__name__}") from error


class GitHubProvider(Provider):
    """Its groups are `org/team` and `org/*`, in lower case."""

    def _endpoints(self) -> dict[str, Any]:
        site = self.config.provider
        return {
            "authorize_url": f"{site}/login/oauth/authorize",
            "access_token_url": f"{site}/login/oauth/access_token",
            "api_base_url": f"{GITHUB_API}/" if site == GITHUB else f"{site}/api/v3/",
            "token_endpoint_auth_method": "client_secret_post",
        }

    def _asked_for(self, nonce: str) -> dict[str, str]:
        return {"scope": "read:org"}

    def _identity(self, grant: Grant, claims: Mapping[str, Any]) -> Identity:
        (user,) = self._pages(grant, "user")
        groups = []
        for page in self._pages(grant, "user/orgs?per_page=100"):
            groups += [f"{organization['login']}/*" for organization in page]
        for page in self._pages(grant, "user/teams?per_page=100"):
            groups += [f"{team['organization']['login']}/{team['slug']}" for team in page]
        return Identity(
            subject=f"{self.config.provider} {user['id']}",
            login=user["login"],
            groups=tuple(map(str.lower, groups)),
            grant=grant,
        )

    def _pages(self, grant: Grant, address: str | None) -> Iterator[Any]:
        while address:
            response = self._app.get(address, token=_bearer(grant))
            response.raise_for_status()
            yield response.json()
            address = response.links.get("next", {}).get("url")


def connect_provider(config: SignInConfig) -> Provider:
    return (GitHubProvider if config.github else Provider)(config)


def _bearer(grant: Grant) -> Grant:
    """Without its expiry, or authlib would refresh it and drop the new refresh token."""
    return {key: grant[key] for key in ("access_token", "token_type", "userinfo")}
