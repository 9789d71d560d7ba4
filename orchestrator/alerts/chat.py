"""Posting notices to a Slack-compatible webhook, in order, until each is accepted."""

import logging
from datetime import timedelta

import requests

from flows.errors import RigciError
from orchestrator.config.credentials import from_environment
from orchestrator.farm import Duty, Farm
from orchestrator.store import alerts

logger = logging.getLogger(__name__)

_STALE = timedelta(days=1)


def duties(farm: Farm) -> list[Duty]:
    return [
        _duty(farm, name, from_environment(repo.notify.url_env, "url-env"))
        for name, repo in farm.config.repos.items()
        if repo.notify
    ]


def _duty(farm: Farm, repo: str, url: str) -> Duty:
    name = f"notices of {repo}"
    return Duty(name=name, step=lambda: send(farm, repo, url), every=30, topics=(alerts.NOTICE,))


def send(farm: Farm, repo: str, url: str) -> None:
    with farm.read() as db:
        unsent = alerts.unsent_notices(db, repo)
    for notice in unsent:
        if farm.now() - notice.created < _STALE:
            _post(url, notice.text)
        else:
            logger.warning("a day-old notice for %s is dropped: %s", repo, notice.text)
        with farm.write() as db:
            alerts.mark_sent(db, notice, farm.now())


def _post(url: str, text: str) -> None:
    # The address is the credential, so no message may quote it.
    try:
        response = requests.post(url, json={"text": text}, timeout=10, allow_redirects=False)
    except requests.RequestException as error:
        raise RigciError(f"the `notify` webhook is unreachable ({type(error).__name__})") from None
    if response.status_code >= 300:
        raise RigciError(f"the `notify` webhook answered {response.status_code}")
