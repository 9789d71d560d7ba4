"""Deciding where to look in one repository. Webhooks and polls only add to the same list."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, StrEnum
from functools import lru_cache

from rigci.flows.backoff import Backoff
from rigci.flows.errors import NotFoundError, RigciError
from rigci.flows.loader import SUFFIXES
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import RepoConfig, from_environment
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.connect import connect, read_webhook
from rigci.orchestrator.forges.protocol import Forge, ForgeUnavailableError, Hint, Pull, Webhook
from rigci.orchestrator.forges.webhooks import require_signature
from rigci.orchestrator.pulls.state import QUEUE_PREFIX, PullState
from rigci.orchestrator.store import pulls
from rigci.orchestrator.triggers import pushes
from rigci.orchestrator.triggers.bot import Bot
from rigci.orchestrator.triggers.pulls import look_at_merge_group, look_at_pull, stored

log = logging.getLogger(__name__)
IDLE = timedelta(days=7)
"""A pull request that was this long untouched when first seen is left alone until it changes."""
REFRESHED = 5
"""So many unchanged pull requests are looked at in each poll, for what leaves no mark on them."""
REFRESHED_AT_START = 100
"""The config may have changed, and a webhook may have been taken and never acted on."""
LOOKS_PER_STEP = 20
AFTER_FAILURE = Backoff(first=1, longest=60)


class Receipt(StrEnum):
    ACCEPTED = "accepted"
    REPEATED = "repeated"
    IGNORED = "ignored"


class Receiver:
    """Takes one webhook on any server, and stores it for the watcher on the one that schedules."""

    def __init__(self, farm: Farm, repo: str, headers: Mapping[str, str]) -> None:
        """Refuses what cannot be verified, before any of its body is read."""
        config = farm.config.repos.get(repo)
        if not (config and config.forge and config.forge.webhook_secret_env):
            raise NotFoundError("no repository of that name has a `forge.webhook-secret-env`")
        require_signature(headers)
        self._farm = farm
        self._repo = repo
        self._forge = config.forge
        self._headers = headers
        self._secret = from_environment(config.forge.webhook_secret_env, "webhook-secret-env")

    def take(self, body: bytes) -> Receipt:
        hook = read_webhook(self._forge, self._headers, body, self._secret)
        if not (hook and (repos := list(self._concerned(hook)))):
            return Receipt.IGNORED
        hint = hook.hint.model_dump_json()
        with self._farm.write() as db:
            added = [
                pulls.add_delivery(db, repo, hook.delivery, hook.event, hint, self._farm.now())
                for repo in repos
            ]
        return Receipt.ACCEPTED if any(added) else Receipt.REPEATED

    def _concerned(self, hook: Webhook) -> Iterator[str]:
        """An App has one address for all its repositories, and only that gets its Re-run button."""
        signer = (self._forge.api, self._forge.webhook_secret_env)
        for name, config in self._farm.config.repos.items():
            forge, cla = config.forge, config.checks.cla
            if forge and (forge.api, forge.webhook_secret_env) == signer:
                is_watched = hook.hint.status in (None, cla and cla.status)
                if is_watched and self._is_sender(name, forge, hook.repo):
                    yield name

    def _is_sender(self, name: str, forge: ForgeConfig, sender: str) -> bool:
        """A sender that the config does not know may be the addressed repository, renamed."""
        repos = self._farm.config.repos.values()
        if any(repo.forge and repo.forge.repo.lower() == sender for repo in repos):
            return sender == forge.repo.lower()
        return name == self._repo and sender == _present_name(forge, int(time.monotonic() // 60))


@lru_cache(maxsize=256)
def _present_name(forge: ForgeConfig, _minute: int) -> str:
    try:
        return connect(forge).full_name().lower()
    except RigciError:  # Polling finds what this delivery was about.
        return ""


class Whole(Enum):
    REFS = "branches and tags"
    PULLS = "the list of pull requests"


Place = Whole | int


@dataclass
class Errand:
    due: float = 0
    failures: int = 0
    rerun_by: str | None = None


def poll_interval(config: RepoConfig) -> float | None:
    """GitHub never sends a webhook twice, so a repository with a forge is always polled."""
    if config.poll or config.forge is None:
        return config.poll
    return 300 if config.forge.webhook_secret_env else 60


class Watcher:
    def __init__(
        self,
        farm: Farm,
        repo: str,
        forge: Forge | None,
        interval: float,
        clock: Callable[[], float],
    ) -> None:
        self._farm = farm
        self._repo = repo
        self._forge = forge
        self._interval = interval
        self._clock = clock
        self._next_poll = 0.0
        self._errands: dict[Place, Errand] = {}
        self._lately_changed: set[int] = set()
        self._has_listed = False

    def step(self) -> None:
        if self._clock() >= self._next_poll:
            self._next_poll = self._clock() + self._interval
            self._errands.setdefault(Whole.REFS, Errand())
            if self._forge:
                self._errands.setdefault(Whole.PULLS, Errand())
        for _ in range(LOOKS_PER_STEP):
            self._take_deliveries()
            due = [place for place, errand in self._errands.items() if errand.due <= self._clock()]
            if not due:
                return
            self._visit(min(due, key=lambda place: self._errands[place].due))

    def _take_deliveries(self) -> None:
        """A server that dies before it has looked loses nothing: its successor polls at once."""
        with self._farm.read() as db:
            pending = pulls.pending_deliveries(db, self._repo)
            for hint in map(Hint.model_validate_json, pending.values()):
                places: list[Place] = [hint.pull] if hint.pull else []
                if hint.refs:
                    places.append(Whole.REFS)
                if hint.commit:
                    rows = pulls.open_ones(db, self._repo, head=hint.commit, queue="")
                    places += [row.number for row in rows]
                for place in places:
                    errand = self._errands.setdefault(place, Errand())
                    errand.due = 0
                    errand.rerun_by = hint.rerun_by or errand.rerun_by
        if pending:
            with self._farm.write() as db:
                pulls.mark_handled(db, pending)

    def _add_routine(self, number: int) -> None:
        """It comes after what webhooks have announced."""
        self._errands.setdefault(number, Errand(due=self._clock()))

    def _visit(self, place: Place) -> None:
        errand = self._errands.pop(place)
        try:
            if place is Whole.REFS:
                self._look_at_refs()
            elif self._forge and place is Whole.PULLS:
                self._look_at_list(self._forge)
            elif self._forge and isinstance(place, int):
                self._look_at_pull(self._forge, place, errand.rerun_by)
        except Exception as error:  # One pull request must not hold up the others.
            what = place.value if isinstance(place, Whole) else f"pull request {place}"
            trace = not isinstance(error, RigciError)
            log.warning("%s: cannot look at %s: %s", self._repo, what, error, exc_info=trace)
            asked = error.wait if isinstance(error, ForgeUnavailableError) else None
            errand.due = self._clock() + (asked or AFTER_FAILURE.after(errand.failures))
            errand.failures += 1
            self._errands[place] = errand

    def _look_at_refs(self) -> None:
        """A ref that cannot be dealt with stays unseen, and holds up no other."""
        errors = []
        for move in pushes.find_moves(self._farm, self._repo):
            try:
                self._follow(move)
            except RigciError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _follow(self, move: pushes.Move) -> None:
        if self._forge and move.branch and move.branch.startswith(QUEUE_PREFIX):
            look_at_merge_group(self._farm, self._repo, self._forge, move.branch, move.new)
            with self._farm.write() as db:
                pulls.set_ref(db, self._repo, move.ref, move.new)
            return
        pushes.follow(self._farm, self._repo, move)
        known = self._open_pulls() if self._forge and move.old else {}
        aimed = [number for number, pull in known.items() if pull.base_branch == move.branch]
        if not aimed:
            return
        with self._farm.write() as db:
            for number in aimed:  # Their comments say how far behind they are.
                pulls.touch(db, repo=self._repo, number=number, queue="")
        if self._changes_rules(move) or self._rewrites(move):
            for number in aimed:
                self._add_routine(number)

    def _changes_rules(self, move: pushes.Move) -> bool:
        cla = self._farm.repo(self._repo).checks.cla
        changed = pushes.changed_files(self._farm, self._repo, move) or ()
        # A flow may use any YAML file.
        return any(path.endswith(SUFFIXES) or (cla and path == cla.signers) for path in changed)

    def _rewrites(self, move: pushes.Move) -> bool:
        """A commit that the target drops becomes part of the pull requests that still hold it."""
        if not (move.old and move.new):
            return False
        return self._farm.mirror(self._repo).merge_base(move.old, move.new) != move.old

    def _open_pulls(self) -> dict[int, Pull]:
        with self._farm.read() as db:
            rows = pulls.open_ones(db, self._repo, queue="")
        return {row.number: PullState.model_validate_json(row.state).pull for row in rows}

    def _look_at_list(self, forge: Forge) -> None:
        listed = {pull.number: pull for pull in forge.open_pulls()}
        known = self._open_pulls()
        # Times have whole seconds, so a change just after a look can leave the same mark.
        again, self._lately_changed = self._lately_changed, set()
        if not self._has_listed:
            self._has_listed = True
            again |= set(sorted(known, key=lambda n: known[n].updated)[-REFRESHED_AT_START:])
        # A status belongs to a commit, so an idle pull request has a say in one that it shares.
        since = self._farm.now() - IDLE
        heads = {pull.head for n, pull in listed.items() if n in known or pull.updated > since}
        new = [n for n, pull in listed.items() if n not in known and pull.head in heads]
        changed = [n for n, pull in known.items() if n not in listed or _differ(pull, listed[n])]
        for number in [*changed, *new, *again, *list(known)[:REFRESHED]]:
            self._add_routine(number)

    def _look_at_pull(self, forge: Forge, number: int, rerun_by: str | None) -> None:
        with self._farm.read() as db:
            before = stored(db, self._repo, number)
        state = look_at_pull(self._farm, self._repo, forge, number, before)
        if state is None:
            return
        with self._farm.read() as db:
            seen = pulls.seen_ref(db, self._repo, f"refs/heads/{state.pull.base_branch}")
        if seen != state.target:
            # Or the target could go back unnoticed from the tip that this look has merged with.
            self._errands.setdefault(Whole.REFS, Errand())
        if before is None or _differ(before.pull, state.pull):
            self._lately_changed.add(number)
        bot = Bot(self._farm, self._repo, forge, state, before.heads if before else ())
        bot.read_comments()
        if rerun_by:
            bot.press_rerun(rerun_by)


def _differ(one: Pull, other: Pull) -> bool:
    return one.model_dump(exclude={"fork"}) != other.model_dump(exclude={"fork"})
