"""The checks of a server's config."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

import requests

from rigci.doctor.checks import NETWORK_SECONDS, Probe, TroubleError, broker, disk, git
from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.protocol import refusal, standing
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import (
    RepoConfig,
    ServerConfig,
    SignInConfig,
    broker_url,
    database_url,
)
from rigci.orchestrator.files.merges import GIT_REMEDY, OLDEST_GIT
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.forges.connect import connect, serves_git
from rigci.orchestrator.forges.identity import CALLBACK, SignInRefusedError, connect_provider
from rigci.orchestrator.operations import storage
from rigci.orchestrator.publish.follow import require_green_flows
from rigci.orchestrator.server.listener import bind
from rigci.orchestrator.store import dump, lab, migrations, outbox, tokens
from rigci.orchestrator.store.database import Database, Db
from rigci.servicelog import named_variables

T = TypeVar("T")

_MIN_FREE = 500 * 10**6
_NOTICE = timedelta(days=14)


def checks(config: ServerConfig) -> list[Probe]:
    return [
        Probe("variables", partial(_variables, config), "set them in the server's environment"),
        Probe("git", partial(_git, config), "install git"),
        disk("data", config.data, _MIN_FREE),
        Probe("listen", partial(_listen, config), "stop what has the port, or change `listen`"),
        broker(partial(broker_url, config)),
        Probe(
            "database",
            partial(_database, config),
            "start the database, or correct `database` or `database-env`",
        ),
        Probe(
            "storage",
            partial(_storage, config),
            "start the store, or correct `storage`, the AWS variables or their rights",
        ),
        Probe("tokens", partial(_tokens, config), "start the database"),
        Probe("workers", partial(_workers, config), "start the database"),
        *(
            [Probe("sign-in", partial(_sign_in, config, config.sign_in), "correct `sign-in`")]
            if config.sign_in
            else []
        ),
        *(check for name in config.repos for check in _repo_checks(config, name)),
    ]


def _git(config: ServerConfig) -> str:
    found = git().look()
    version = tuple(map(int, re.findall(r"\d+", found)[:2]))
    if version < OLDEST_GIT and any(r.forge and r.test == "merge" for r in config.repos.values()):
        raise TroubleError(f"{found} cannot merge pull requests", GIT_REMEDY)
    return found


def _repo_checks(config: ServerConfig, name: str) -> Iterator[Probe]:
    repo = config.repos[name]
    remedy = "correct `clone`, and give this user the right to read it"
    yield Probe(f"repo {name}", partial(_repository, repo), remedy)
    if repo.forge:
        remedy = "correct `forge.api` and `forge.repo`, and check the token's rights and expiry"
        yield Probe(f"forge {name}", partial(_forge, config, name, repo.forge), remedy)


def _variables(config: ServerConfig) -> str:
    named = list(named_variables(config))
    if unset := [f"{name} (`{key}`)" for key, name in named if not os.getenv(name, "").strip()]:
        raise RigciError(f"not set: {', '.join(unset)}")
    return f"set: {', '.join(name for _, name in named)}" if named else "the config names none"


def _listen(config: ServerConfig) -> str:
    try:
        bind(*config.address).close()
    except RigciError:
        if _is_rigci(config):
            return f"rigci is serving at {config.listen}"
        raise
    return f"{config.listen} is free"


def _is_rigci(config: ServerConfig) -> bool:
    host, _, port = config.listen.rpartition(":")
    host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    with requests.Session() as session:
        session.trust_env = False
        try:
            answer = session.get(f"http://{host}:{port}/healthz", timeout=NETWORK_SECONDS)
            return "schedules" in answer.json()
        except (requests.RequestException, TypeError):
            return False


def _database(config: ServerConfig) -> str:
    with closing(Database(database_url(config))) as database:
        schema, known = dump.schema_of(database), migrations.revisions()
    if schema is None:
        return f"{database} is empty; the first start sets it up"
    if schema not in known:
        detail = f"{database} was written by a newer rigci (schema {schema})"
        raise TroubleError(detail, "upgrade rigci here")
    if schema != known[-1]:
        detail = f"the next start migrates {database} from schema {schema} to {known[-1]}"
        raise TroubleError(detail, "make a backup first, with `rigci backup`", warning=True)
    return f"{database} has schema {schema}"


def _storage(config: ServerConfig) -> str:
    bucket = Bucket(config.storage) if config.storage else None
    if bucket:
        storage.try_out(bucket)

    def wrong(db: Db) -> list[str]:
        try:
            storage.require_config(config, db)
            if bucket:
                storage.require_objects(bucket, db)
        except InputError as error:
            return [str(error)]
        return []

    problems = _stored(config, wrong)
    try:
        if bucket:
            storage.require_moved(config)
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise TroubleError(*problems[0].rsplit("; ", 1))
    if not bucket:
        return "logs and artifacts are in the data folder"
    return f"{bucket.url} can be written and read"


def _tokens(config: ServerConfig) -> str:
    try:
        with closing(Database(database_url(config))) as database:
            if dump.schema_of(database) != migrations.revisions()[-1]:
                return "none can expire yet"
            with database.read() as db:
                found = [token for token in tokens.listing(db) if not token.revoked]
    except RigciError:  # The database's own check says so.
        return "not looked at"
    soon, troubles = datetime.now(UTC) + _NOTICE, []
    for token in found:
        if token.expires and token.expires < soon:
            troubles.append(f"{token.name} lasts until {token.expires:%F}")
        if gone := [repo for repo in token.repos if repo not in config.repos]:
            troubles.append(f"{token.name} is for {', '.join(gone)}, which the config lacks")
    if troubles:
        remedy = "revoke each with `rigci token revoke`, and make a new one if it is needed"
        raise TroubleError("; ".join(troubles), remedy, warning=True)
    return f"none expires within {_NOTICE.days} days"


def _workers(config: ServerConfig) -> str:
    """Those that have left are no trouble, unless the server turned them away."""
    found = _stored(config, lab.all_workers)
    troubles = [
        f"{worker.name}: {said}"
        for worker in found
        if (said := (standing if worker.online else refusal)(worker.protocol, worker.version))
    ]
    if troubles:
        raise TroubleError("; ".join(troubles), "install the server's release there", warning=True)
    return f"{sum(worker.online for worker in found)} online, none of another release"


def _sign_in(config: ServerConfig, settings: SignInConfig) -> str:
    """A provider tells a wrong client from a wrong code, so a made-up code tests the secret."""
    callback = (config.url or f"http://{config.listen}").rstrip("/") + CALLBACK
    try:
        connect_provider(settings).redeem(callback, "doctor", nonce="", verifier="x" * 43)
    except SignInRefusedError as refusal:
        if refusal.blames_client:
            raise TroubleError(str(refusal), "correct `client-id`, or the secret") from None
    for address in (settings.provider, callback):
        if not re.match(r"https:|http://(127\.0\.0\.1|localhost|\[::1\])([:/]|$)", address):
            remedy = "use https:// addresses for `url` and the provider"
            raise TroubleError(f"sign-ins reach {address} without TLS", remedy, warning=True)
    return f"{settings.provider} answers; it must allow the redirect to {callback}"


def _repository(repo: RepoConfig) -> str:
    # A mirror of its own, so that the question is asked as the server asks it.
    with tempfile.TemporaryDirectory() as folder:
        mirror = Mirror(Path(folder, "mirror.git"), repo)
        if repo.forge and serves_git(repo.forge, repo.clone):
            mirror.authorization = connect(repo.forge).git_authorization
        found = mirror.remote("ls-remote", f"refs/heads/{repo.default_branch}")
        if found and repo.green.flows:
            _green_flows(mirror, repo)
    if not found:
        detail = f"{repo.origin} has no branch {repo.default_branch}"
        raise TroubleError(detail, "correct `default-branch`")
    return f"{repo.default_branch} of {repo.origin} is at {found[:7]}"


def _green_flows(mirror: Mirror, repo: RepoConfig) -> None:
    ref = f"refs/heads/{repo.default_branch}"
    mirror.remote("fetch", f"{ref}:{ref}", options=["--quiet", "--depth=1", "--no-tags"])
    try:
        require_green_flows(mirror, repo)
    except InputError as error:
        raise TroubleError(str(error), "correct `green.flows`") from None


def _forge(config: ServerConfig, name: str, forge: ForgeConfig) -> str:
    connect(forge).labels()
    if errors := _refused_posts(config, name):
        detail = f"it can be read, but posts fail: {errors[0]}"
        raise TroubleError(detail, "let the token write statuses and comments", warning=True)
    heard = "by webhook" if forge.webhook_secret_env else "only by polling"
    return f"{forge.repo} can be read; changes are noticed {heard}"


def _refused_posts(config: ServerConfig, name: str) -> list[str]:
    """Only a post shows whether the token may write, so the server's own are looked at."""
    posts = _stored(config, lambda db: outbox.unsent(db, name))
    return [post.error for post in posts if post.error]


def _stored(config: ServerConfig, query: Callable[[Db], list[T]]) -> list[T]:
    try:
        with closing(Database(database_url(config))) as database:
            if dump.schema_of(database) != migrations.revisions()[-1]:
                return []
            with database.read() as db:
                return query(db)
    except RigciError:  # The database's own check says so.
        return []
