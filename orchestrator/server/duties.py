"""A farm's duties to its repositories: forges, schedules and alerts.

Each repository is read and written on threads of its own, so a slow forge holds up no other.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import from_environment
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.forges.connect import connect, serves_git
from rigci.orchestrator.forges.protocol import WritableForge
from rigci.orchestrator.publish import alerts
from rigci.orchestrator.publish.culprits import tell_pulls
from rigci.orchestrator.publish.follow import move_green_branch, publish, require_green_flows
from rigci.orchestrator.pulls.outbox import Quota, Sender
from rigci.orchestrator.runs.cron import Cron
from rigci.orchestrator.store import outbox, pulls
from rigci.orchestrator.store.database import RUN_CHANGED, RUN_FINISHED
from rigci.orchestrator.store.pulls import PULL_CHANGED
from rigci.orchestrator.store.triage import BISECTED
from rigci.orchestrator.triggers.poll import Watcher, poll_interval


def repository_duties(farm: Farm) -> list[Duty]:
    schedules = [Cron(farm, repo).duty() for repo in farm.config.repos]
    return [*forge_duties(farm), *schedules, alerts.duty(farm), *alerts.chat_duties(farm)]


def forge_duties(farm: Farm, clock: Callable[[], float] = time.monotonic) -> list[Duty]:
    found: list[Duty] = []
    quotas: dict[object, Quota] = defaultdict(Quota)
    for repo, config in farm.config.repos.items():
        forge = None
        if settings := config.forge:
            forge = _connect(farm, repo, settings)
            quota = quotas[settings.api, settings.token_env, settings.app]
            send = Sender(farm, repo, forge, quota, clock).step
            topics = (outbox.topic(repo),)
            found.append(Duty(name=f"post to {repo}", step=send, every=0.5, topics=topics))
            tell, name = partial(tell_pulls, farm, repo, forge), f"tell the culprits of {repo}"
            found.append(Duty(name=name, step=tell, every=60, topics=(BISECTED,)))
        if interval := poll_interval(config):
            watch = Watcher(farm, repo, forge, interval, clock).step
            topics, every = (pulls.delivery_topic(repo),), min(interval, 0.5)
            found.append(Duty(name=f"watch {repo}", step=watch, every=every, topics=topics))
        if config.green.flows:
            check = partial(require_green_flows, farm.mirror(repo), config)
            found.append(Duty(name=f"check the config of {repo}", step=check, every=60))
        if branch := config.green.branch:
            move = partial(move_green_branch, farm, repo, branch)
            name = f"move {branch} of {repo}"
            found.append(Duty(name=name, step=move, every=300, topics=(RUN_FINISHED,), pause=2))
    if quotas:
        draw, changes = partial(publish, farm), (RUN_CHANGED, PULL_CHANGED)
        found.append(Duty(name="publish", step=draw, every=5, topics=changes, pause=0.5))
    return found


def _connect(farm: Farm, repo: str, settings: ForgeConfig) -> WritableForge:
    if settings.webhook_secret_env:
        from_environment(settings.webhook_secret_env, "webhook-secret-env")
    forge = connect(settings)
    if serves_git(settings, farm.repo(repo).clone):
        farm.mirror(repo).authorization = forge.git_authorization
    return forge
