"""Limits on bodies, uploads and rates, and what a fault looks like from outside."""

import hashlib
import http.client
import json
import socket
from contextlib import contextmanager

import pytest

from rigci.orchestrator.api import gate
from rigci.orchestrator.api.gate import BURST_SECONDS, Throttle
from rigci.orchestrator.files import uploads
from tests.orchestrator.api.served import DIGEST, served

MIB = 1 << 20
ATTEMPT = "/api/v1/worker/attempts/4"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("limits"), limits={"artifacts": 1000}) as api:
        assert api.held.attempt == 4
        yield api


@contextmanager
def begun(api, who, request, **headers):
    """A connection on which a request's head is sent, and none of its body."""
    headers = {"Host": "x", "Content-Type": "application/json", **api.headers(who), **headers}
    lines = [f"{request} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    with socket.create_connection(("127.0.0.1", api.port), timeout=90) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        yield connection


def answer_and_end(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    assert response.will_close
    return response.status, json.loads(response.read())["detail"]


@pytest.mark.parametrize(
    ("who", "request_line", "limit"),
    [
        ("user", "POST /api/v1/runs", MIB),
        ("nobody", "POST /sign-in", MIB),
        ("nobody", "POST /hooks/project", 25 * MIB),
        ("worker", f"PUT {ATTEMPT}/log?offset=0", 16 * MIB),
        ("worker", f"POST {ATTEMPT}/tries", 16 * MIB),
        ("worker", f"POST {ATTEMPT}/finish", 64 * MIB),
        ("worker", f"PUT {ATTEMPT}/blobs/{DIGEST}?offset=0&size=1", 1000),
    ],
)
def test_a_body_that_is_announced_too_large_is_refused_unread(api, who, request_line, limit):
    with begun(api, who, request_line, **{"Content-Length": limit + MIB}) as connection:
        assert answer_and_end(connection) == (
            413,
            f"the body of this request may have {limit} bytes",
        )


def test_a_body_without_a_length_is_refused_once_it_passes_the_limit(api):
    with begun(api, "user", "POST /api/v1/runs", **{"Transfer-Encoding": "chunked"}) as connection:
        connection.sendall(b"%x\r\n" % (2 * MIB) + b" " * (MIB + 1))
        assert answer_and_end(connection)[0] == 413


def test_a_body_of_just_the_limit_is_taken(api):
    body = b'{"reason": "x"}'.ljust(MIB)
    path, kind = "/api/v1/devices/p1/quarantine", {"Content-Type": "application/json"}
    assert api.ask("admin", "POST", path, body, **kind).ok
    assert api.ask("admin", "POST", path, body + b" ", **kind).status_code == 413
    assert api.ask("worker", "PUT", f"{ATTEMPT}/log?offset=0", bytes(16 * MIB)).ok


@pytest.mark.parametrize(
    ("who", "request_line", "status"),
    [
        ("nobody", "POST /api/v1/runs", 401),
        ("stranger", "POST /api/v1/runs", 401),
        ("worker", "POST /api/v1/runs", 403),
        ("nobody", f"POST {ATTEMPT}/finish", 401),
        ("admin", f"POST {ATTEMPT}/finish", 403),
    ],
)
@pytest.mark.parametrize("framing", [{"Content-Length": MIB}, {"Transfer-Encoding": "chunked"}])
def test_a_strangers_body_is_never_read(api, who, request_line, status, framing):
    with begun(api, who, request_line, **framing) as connection:
        assert answer_and_end(connection)[0] == status


def test_the_gate_forgets_a_revoked_token(api, monkeypatch):
    api.add_token("gone", "user")
    assert api.ask("gone", "GET", "/api/v1/runs").ok
    api.revoke("gone")
    monkeypatch.setattr(gate, "_TRUST_SECONDS", 0)
    with begun(api, "gone", "POST /api/v1/runs", **{"Content-Length": MIB}) as connection:
        assert answer_and_end(connection)[0] == 401


def test_an_attempts_uploads_share_one_limit(api):
    def upload(data):
        path = f"{ATTEMPT}/blobs/{hashlib.sha256(data).hexdigest()}?offset=0&size={len(data)}"
        return api.ask("worker", "PUT", path, data).status_code

    blobs = [b"a" * 600, b"a" * 600, b"b" * 401, b"c" * 400, b"d"]
    assert list(map(upload, blobs)) == [200, 200, 413, 200, 413]


def test_a_blob_cannot_grow_for_free_nor_can_blobs_be_endless(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "FILES", 2)
    asked = [("a", 1), ("a", 11), ("a", 10), ("b", 0), ("c", 0), ("a", 10)]
    granted = [uploads.reserve(tmp_path, digest, size, 10) for digest, size in asked]
    assert granted == [True, False, True, True, False, True]


def test_a_rate_allows_a_burst_and_then_its_pace():
    throttle = Throttle(4)
    assert [throttle.spend("a", 100) for _ in range(4 * BURST_SECONDS + 2)][-3:] == [0, 0.25, 0.25]
    assert throttle.spend("b", 100) == 0
    assert [throttle.spend("a", 100.5) for _ in range(3)] == [0, 0, 0.25]


def test_requests_over_the_rate_get_429_and_cost_no_other_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "BURST_SECONDS", 3)
    monkeypatch.setattr(gate, "monotonic", lambda: 100.0)
    with served(tmp_path, limits={"token-rate": 2, "anonymous-rate": 1}) as api:

        def statuses(who, count):
            return [api.ask(who, "GET", "/api/v1/runs").status_code for _ in range(count)]

        assert statuses("admin", 1) + statuses("user", 8) == [200] * 8 + [429]
        assert statuses("stranger", 2) + statuses("nobody", 1) == [401, 429, 429]
        assert statuses("admin", 1) == [200]
        refused = api.ask("user", "GET", "/api/v1/runs")
        assert refused.headers["Retry-After"] == "1"
        assert "limits.token-rate" in refused.json()["detail"]
        monkeypatch.setattr(gate, "monotonic", lambda: 101.0)
        assert statuses("user", 3) == [200, 200, 429]


def test_a_fault_answers_json_and_keeps_its_words_for_the_log(api, monkeypatch):
    def broken(*_):
        raise ZeroDivisionError("private words")

    monkeypatch.setattr("rigci.orchestrator.store.audit.newest", broken)
    response = api.ask("admin", "GET", "/api/v1/audit")
    assert (response.status_code, response.json()) == (
        500,
        {"detail": "this is a fault in rigci; the server's log has the details"},
    )
    assert 'rigci_http_responses_total{status="500"} 1.0' in api.ask("user", "GET", "/metrics").text
