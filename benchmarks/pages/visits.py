"""The pages to visit, and what a visit costs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import requests
from sqlalchemy import event

from benchmarks.pages.world import REPO, name_of
from rigci.orchestrator import web
from rigci.orchestrator.api.app import create_app
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.server.listener import HttpListener, bind
from rigci.orchestrator.store import attempts, jobs, runs, tokens


def pages(farm: Farm) -> dict[str, str]:
    with farm.read() as db:
        huge, _, usual = runs.search(db, limit=3)
        job = jobs.of_run(db, huge.id)[-1]
        (attempt,) = attempts.of_job(db, job.id)
    repo, log = f"/repos/{REPO}", farm.log(attempt.id)
    return {
        "front page": "/",
        "runs": f"{repo}/runs",
        "runs, none matching": f"{repo}/runs?status=cancelled",
        "board": repo,
        "board, far back": f"{repo}?skip={usual.id // 3}",
        "trends": f"{repo}/trends",
        "badge": f"{repo}/badges/ci.svg",
        "start a flow": f"{repo}/start",
        "pull requests": f"{repo}/pulls",
        "pull request, huge run": f"{repo}/pulls/1",
        "tests": f"{repo}/tests",
        "tests, all matching": f"{repo}/tests?q=case",
        "tests, none matching": f"{repo}/tests?q=absent",
        "one test": f"{repo}/tests/history?test={quote(name_of(0))}",
        "lab": "/lab",
        "schedules": "/schedules",
        "usual run": f"/runs/{usual.id}",
        "huge run": f"/runs/{huge.id}",
        "its later failures": f"/runs/{huge.id}/failures?skip=20",
        "its artifacts": f"/runs/{huge.id}/artifacts",
        "a preview": f"/jobs/{job.id}/preview/docs/0/page0.html",
        "its job": f"/jobs/{job.id}",
        "its tests": f"/jobs/{job.id}/tests",
        "its tests, none matching": f"/jobs/{job.id}/tests?q=absent",
        "a line deep in its log": f"/jobs/{job.id}?line={log.line_at(log.size * 9 // 10)}",
        "more lines": f"/attempts/{attempt.id}/lines?start=0&end={log.size}&at={log.size // 2}",
        "a search of its log": f"/jobs/{job.id}?q=absent",
        "more of that search": f"/attempts/{attempt.id}/matches?q=absent&start={log.size // 2}",
    }


@contextmanager
def visitor(farm: Farm) -> Iterator[Callable[[str], tuple[float, int]]]:
    """A function that fetches a page over HTTP, and returns the seconds and queries it took."""
    token, queries = tokens.generate(), []
    farm.guests[tokens.digest(token)] = Caller(name="visitor", role=Role.ADMIN)
    event.listen(farm.database.engine, "before_cursor_execute", lambda *a: queries.append(a[2]))
    app, listening = create_app(farm), bind("127.0.0.1", 0)
    web.mount(app, farm)
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    listener = HttpListener(app, listening)

    def visit(path: str) -> tuple[float, int]:
        queries.clear()
        start = time.perf_counter()
        requests.get(url + path, headers={"Authorization": f"Bearer {token}"}).raise_for_status()
        return time.perf_counter() - start, sum(not one.startswith("BEGIN") for one in queries)

    listener.start()
    try:
        yield visit
    finally:
        listener.stop(wait=True)
