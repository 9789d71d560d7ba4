"""A maintainer's waiver for one exact test, which always ends."""

from datetime import UTC

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.wire.history import Mute, MuteRequest
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.store import audit, history
from rigci.orchestrator.store.database import Db


def mute(farm: Farm, db: Db, wish: MuteRequest, actor: str) -> Mute:
    now = farm.now()
    if wish.until <= now:
        raise InputError(f"the mute would end in the past, on {wish.until:%F}; give a later date")
    if wish.until.year > 9000:
        raise InputError("the mute's end is too far off; give an earlier date")
    muted = Mute(
        repo=_repo_of(farm, db, wish),
        test=wish.test,
        until=wish.until.astimezone(UTC),
        actor=actor,
        reason=wish.reason,
    )
    history.add_mute(db, muted)
    detail = f"in {muted.repo} until {muted.until:%F %R} UTC. {muted.reason}".strip()
    audit.record(db, now, actor, "mute", muted.test, detail)
    return muted


def unmute(farm: Farm, db: Db, test: str, repo: str | None, actor: str) -> list[Mute]:
    active = history.active_mutes(db, farm.now(), [repo] if repo else None)
    ended = [one for one in active if one.test == test]
    if not ended:
        if repo:
            farm.repo(repo)
        raise NotFoundError(f"the test {test!r} is not muted; `rigci tests` lists those that are")
    for one in ended:
        history.remove_mute(db, one.repo, test)
        audit.record(db, farm.now(), actor, "unmute", test, f"in {one.repo}")
    return ended


def unknown_test(db: Db, test: str, repos: history.Repos = None) -> NotFoundError:
    similar = history.similar_ids(db, test, repos)
    remedy = f"did you mean {' or '.join(similar)}?" if similar else "`rigci tests` lists ids"
    return NotFoundError(f"no test with the exact id {test!r} has run; {remedy}")


def _repo_of(farm: Farm, db: Db, wish: MuteRequest) -> str:
    if wish.repo:
        farm.repo(wish.repo)
        return wish.repo
    repos = history.repos_with(db, wish.test)
    if len(repos) > 1:
        raise InputError(f"{' and '.join(repos)} each have that test; choose one with --repo")
    if repos:
        return repos[0]
    # A test may be muted before it first runs, but part of a known id is more likely a slip.
    if len(farm.config.repos) == 1 and not history.similar_ids(db, wish.test):
        return next(iter(farm.config.repos))
    raise NotFoundError(f"{unknown_test(db, wish.test)} To mute it all the same, add --repo NAME.")
