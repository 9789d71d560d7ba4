"""Every route, who may call it, and a request that it takes."""

from dataclasses import dataclass, field
from urllib.parse import quote

from rigci import VERSION
from tests.orchestrator.api.served import BLOB, DIGEST

ANYONE, READER, USER, ADMIN, WORKER, FORGE = "anyone", "reader", "user", "admin", "worker", "forge"

_DEVICE = {"serial": "p1", "kind": "adb", "soc": "SM8650", "battery": 50, "free_bytes": 1}
_PRESENCE = {"name": "worker", "version": VERSION, "instance": "first", "slots": 10_000}
_PRESENCE |= {"sequence": 0, "labels": ["x"], "trouble": "", "devices": [_DEVICE], "attempts": [4]}
_STEP = {"index": 0, "kind": "run", "name": "check", "status": "passed", "exit_code": 0}
_STEP |= {"duration": 1, "executed": {"": 1}, "errors": [{"text": "x", "line": 1}]}
_CASE = {"id": "t", "status": "passed", "duration": 1, "message": "", "line": 1}
_TRIES = {"first": 0, "tries": [{"case": _CASE, "step": 0, "number": 1, "log_offset": 0}]}
_OUTCOME = {
    "status": "passed",
    "message": "",
    "steps": [{"kind": "run", "name": "check", "status": "passed", "executed": {"": 1}}],
    "artifacts": [{"path": "out", "sha256": DIGEST, "size": len(BLOB), "mode": 0o644}],
    "metrics": {"ms": [1]},
    "log": {"offset": 0, "text": "x"},
}
_RUN = {"repo": "project", "flow": "ci", "ref": "main", "base": "main", "jobs": ["build"]}
_RUN |= {"inputs": {"size": "large"}, "tests": ["t"], "repeat": 1}
_MUTE = {"test": "t", "until": "2030-01-02T00:00:00Z", "repo": "project", "reason": "x"}
_SEARCH = {"repo": "project", "flow": "ci", "branch": "main", "before": 99, "limit": 5}


@dataclass(frozen=True)
class Route:
    allowed: str
    method: str
    template: str
    body: object = None
    query: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.method} {self.template}"

    def names(self, api):
        attempt = api.held.attempt if self.allowed == WORKER else 1
        known = {"run_id": 1, "job_id": 1, "attempt_id": attempt, "incident_id": 1, "path": "out"}
        known |= {"digest": DIGEST, "name": "worker", "serial": "p1", "repo": "project"}
        known |= {"action": "resume", "upload": DIGEST}
        return {name: value for name, value in known.items() if f"{{{name}" in self.template}

    def send(self, api, who, **changes):
        parts = {"names": self.names(api), "query": self.query, "body": self.body} | changes
        names = {name: _escaped(value) for name, value in parts["names"].items()}
        query = "&".join(f"{name}={_escaped(value)}" for name, value in parts["query"].items())
        path = self.template.replace(":path", "").format(**names)
        return api.ask(who, self.method, f"{path}?{query}", parts["body"])


def _escaped(value):
    return quote(str(value), safe="", errors="surrogatepass")


def _api(allowed, method, template, body=None, **query):
    return Route(allowed, method, f"/api/v1{template}", body, query)


def _attempt(method, rest, body=None, **query):
    return _api(WORKER, method, f"/worker/attempts/{{attempt_id}}/{rest}", body, **query)


ROUTES = [
    _api(ANYONE, "GET", "/openapi.json"),
    _api(ANYONE, "GET", "/login"),
    _api(READER, "GET", "/runs", **_SEARCH),
    _api(READER, "GET", "/runs/{run_id}", wait=0, after=0),
    _api(READER, "GET", "/runs/{run_id}/report", format="junit"),
    _api(READER, "GET", "/runs/{run_id}/artifacts"),
    _api(READER, "GET", "/runs/{run_id}/bisection"),
    _api(READER, "GET", "/jobs/{job_id}/cases"),
    _api(READER, "GET", "/jobs/{job_id}/artifacts/{path:path}"),
    _api(READER, "GET", "/attempts/{attempt_id}/log", offset=0, limit=10, wait=0),
    _api(READER, "GET", "/tests", search="t", limit=5),
    _api(READER, "GET", "/tests/history", test="t", repo="project"),
    _api(READER, "GET", "/repos/{repo}/green"),
    _api(READER, "GET", "/incidents", closed=True),
    _api(READER, "GET", "/schedules"),
    _api(USER, "GET", "/me"),
    _api(USER, "POST", "/logout"),
    _api(USER, "POST", "/runs", _RUN),
    _api(USER, "POST", "/tries/offer", {"repo": "project", "objects": ["a" * 40]}),
    _api(USER, "POST", "/tries", {"repo": "project", "flow": "ci", "ref": "a" * 40}),
    _api(USER, "POST", "/runs/{run_id}/cancel"),
    _api(USER, "POST", "/runs/{run_id}/rerun", {"failed": False}),
    _api(USER, "POST", "/runs/{run_id}/bisection", {"metric": "ms"}),
    _api(USER, "GET", "/runs/{run_id}/source"),
    _api(USER, "GET", "/workers"),
    _api(USER, "GET", "/devices"),
    _api(USER, "GET", "/queue", limit=5),
    _api(USER, "POST", "/devices/reserve", {"serial": "p1", "seconds": 5, "note": "x"}),
    _api(USER, "POST", "/devices/{serial:path}/release"),
    Route(USER, "GET", "/metrics"),
    _api(ADMIN, "POST", "/runs/{run_id}/approve"),
    _api(ADMIN, "POST", "/runs/{run_id}/metrics/accept", {"metrics": ["ms"]}),
    _api(ADMIN, "POST", "/workers/{name}/drain"),
    _api(ADMIN, "POST", "/workers/{name}/resume"),
    _api(ADMIN, "POST", "/devices/{serial:path}/quarantine", {"reason": "x"}),
    _api(ADMIN, "POST", "/devices/{serial:path}/restore"),
    _api(ADMIN, "POST", "/mutes", _MUTE),
    _api(ADMIN, "DELETE", "/mutes", test="t", repo="project"),
    _api(ADMIN, "POST", "/incidents", {"title": "x", "repo": "project", "url": "http://x"}),
    _api(ADMIN, "POST", "/incidents/{incident_id}/close"),
    _api(ADMIN, "POST", "/schedules/{action}", {"repo": "project", "flow": "ci"}),
    _api(ADMIN, "GET", "/audit", limit=5, before=99),
    _api(WORKER, "GET", "/worker/identity"),
    _attempt("POST", "claim"),
    _attempt("PUT", "log", b"x", offset=0),
    _attempt("POST", "progress", {"steps": [_STEP]}),
    _attempt("POST", "tries", _TRIES),
    _attempt("POST", "source", {"have": ["a" * 40]}),
    _attempt("POST", "cache", {"index": 0, "keys": ["k"], "platform": "linux"}),
    _attempt("GET", "blobs/{digest}"),
    _attempt("GET", "blobs/{digest}/address"),
    _attempt("POST", "blobs/{upload}/parts", size=1 << 23),
    _attempt("POST", "blobs", {"digests": [DIGEST]}),
    _attempt("PUT", "blobs/{upload}", BLOB, offset=0, size=len(BLOB)),
    _attempt("POST", "finish", _OUTCOME),
    _api(WORKER, "POST", "/worker/heartbeat", _PRESENCE),
    Route(FORGE, "POST", "/hooks/{repo}", {"action": "opened"}),
]
