"""People's sessions, and the roles that their groups give them.

The provider is asked again while a session is in use, so a role ends soon after its group is left.
"""

import base64
import hashlib
import json
import logging
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache

from cryptography.fernet import Fernet, InvalidToken

from rigci.flows.errors import NotAllowedError, NotFoundError
from rigci.orchestrator.config.server import RepoConfig, SignInConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.identity import (
    GarbledError,
    Identity,
    ProviderError,
    SignInRefusedError,
    connect_provider,
)
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import audit, people
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.people import Session

logger = logging.getLogger(__name__)

FRESH = timedelta(minutes=5)
GRACE = timedelta(hours=1)
"""For so long the provider's last answer stands while it gives none."""
_RETRY = timedelta(seconds=30)
_SHOWN_GROUPS = 20


@lru_cache(maxsize=1)
def people_of(farm: Farm) -> "People":
    if farm.config.sign_in is None:
        raise NotFoundError("this server's config has no `sign-in`, so it takes only tokens")
    return People(farm, farm.config.sign_in)


class People:
    def __init__(self, farm: Farm, config: SignInConfig) -> None:
        self._farm = farm
        self._config = config
        self.provider = connect_provider(config)
        # The secret is in neither the database nor a backup, so they give no way into the provider.
        key = hashlib.sha256(f"grants {config.provider} {self.provider.secret}".encode()).digest()
        self._seal = Fernet(base64.urlsafe_b64encode(key))
        self._failed: dict[str, datetime] = {}

    def admit(self, identity: Identity, digest: str, lasts: timedelta) -> None:
        """Start a browser's session."""
        rights = self._caller(identity.login, identity.groups)
        if rights.reach(Role.USER) == []:
            groups = ", ".join(identity.groups[:_SHOWN_GROUPS]) or "none"
            raise NotAllowedError(
                f"the account {identity.login} is in no group that has a role here; "
                f"the groups that {self._config.provider} names are: {groups}"
            )
        with self._farm.write() as db:
            now = self._farm.now()
            people.end_sessions(db, now, digest=digest)
            name = people.name_for(db, identity.subject, identity.login, now)
            self._note(db, name, identity)
            people.add_session(db, digest, name, now + lasts, in_browser=True)
            detail = f"as {identity.login} ({identity.subject}), with {rights.rights}"
            audit.record(db, now, name, "sign-in", "browser", detail)

    def session(self, digest: str) -> Session | None:
        with self._farm.read() as db:
            return people.session(db, digest, self._farm.now())

    def holder(self, digest: str) -> Caller | None:
        session = self.session(digest)
        if session and self._is_due(session):
            # A provider may take a refresh token's second use for theft, even by another server.
            name = hashlib.sha256(session.name.encode()).hexdigest()
            with self._farm.database.lock(f"sign-in/{name}"):
                if (session := self.session(digest)) and self._is_due(session):
                    self._recheck(session)
                    session = self.session(digest)
        if session is None:
            return None
        if self._farm.now() - session.checked > GRACE:
            where = self._config.provider
            raise ProviderError(
                f"{where} does not say which groups {session.name} is in; try later"
            )
        caller = self._caller(session.name, session.groups)
        return None if caller.reach(Role.USER) == [] else caller

    def _is_due(self, session: Session) -> bool:
        now, failed = self._farm.now(), self._failed.get(session.name)
        return abs(now - session.checked) > FRESH and not (failed and abs(now - failed) < _RETRY)

    def _recheck(self, session: Session) -> None:
        name = session.name
        try:
            identity = self.provider.recheck(json.loads(self._seal.decrypt(session.grant)))
        except (SignInRefusedError, GarbledError) as error:
            self._end(name, str(error))
        except ProviderError as error:
            logger.warning("cannot check the groups of %s: %s", name, error)
            self._failed[name] = self._farm.now()
        except InvalidToken:
            self._end(name, "the provider or the client's secret has changed")
        else:
            if self._caller(name, identity.groups).reach(Role.USER) == []:
                self._end(name, "no group of theirs has a role any more")
                return
            with self._farm.write() as db:
                self._note(db, name, identity)

    def _end(self, name: str, why: str) -> None:
        with self._farm.write() as db:
            people.end_sessions(db, self._farm.now(), name=name)
            audit.record(db, self._farm.now(), "rigci", "sign-out", name, why)

    def _note(self, db: Db, name: str, identity: Identity) -> None:
        sealed = self._seal.encrypt(json.dumps(identity.grant).encode()).decode()
        people.note_check(db, name, identity.groups, sealed, self._farm.now())

    def _caller(self, name: str, groups: Collection[str]) -> Caller:
        repos = {repo: self._role(one, groups) for repo, one in self._farm.config.repos.items()}
        held = {repo: role for repo, role in repos.items() if role}
        return Caller(name=name, role=self._role(self._config, groups), repos=held)

    def _role(self, lists: SignInConfig | RepoConfig, groups: Collection[str]) -> Role | None:
        for role, listed in ((Role.ADMIN, lists.admins), (Role.USER, lists.users)):
            if any(self._in_full(group) in groups for group in listed):
                return role
        return None

    def _in_full(self, group: str) -> str:
        if not self._config.github:
            return group
        return (group if "/" in group else f"{self._farm.config.organization}/{group}").lower()
