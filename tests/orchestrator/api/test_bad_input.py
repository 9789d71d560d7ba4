"""No request, however odd, gets a 5xx."""

import re
from inspect import Parameter, Signature

import pytest
import schemathesis
from fastapi import FastAPI
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from rigci.flows.wire.caches import CacheRequest
from rigci.flows.wire.outcome import Outcome, Progress, TryBatch
from rigci.flows.wire.spec import Digest
from rigci.flows.wire.worker import Presence
from rigci.orchestrator.api.worker_files import Commits, Digests
from tests.orchestrator.api.routes import ROUTES, WORKER
from tests.orchestrator.api.served import served

ODD_TEXT = ["", "a\0b", "\ud800", "-x\n../%", "é" * 3000]
ODD_NUMBERS = [-1, 2**31, 2**53 - 1, 2**64, 1e308, float("nan")]
ODD_TIMES = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
FUZZED = [r for r in ROUTES if r.template.startswith("/api/") and r.template[-5:] != ".json"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("odd")) as api:
        yield api


@pytest.fixture(scope="module")
def api_on_postgres(tmp_path_factory, postgres):
    """It is stricter about text and the sizes of numbers."""
    with served(tmp_path_factory.mktemp("odd"), postgres.new_database()) as api:
        yield api


BODIES = {
    "heartbeat": Presence,
    "finish": Outcome,
    "progress": Progress,
    "tries": TryBatch,
    "source": Commits,
    "cache": CacheRequest,
    "blobs": Digests,
}


def describing(route):
    """A function that takes what a worker's route reads from its request."""
    kinds = {name: type(value) for name, value in route.query.items()}
    for name in re.findall(r"{(\w+)}", route.template):
        kinds[name] = int if name == "attempt_id" else Digest
    if body := BODIES.get(route.template.rpartition("/")[2]):
        kinds["body"] = body

    def endpoint(): ...

    endpoint.__signature__ = Signature(
        [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kinds[name]) for name in kinds]
    )
    return endpoint


@pytest.fixture(scope="module")
def document(api):
    """The published one, and the workers' routes, which are not published."""
    published = api.ask("nobody", "GET", "/api/v1/openapi.json").json()
    hidden = FastAPI()
    for route in ROUTES:
        if route.allowed == WORKER:
            hidden.add_api_route(route.template, describing(route), methods=[route.method])
    return tuple(map(schemathesis.openapi.from_dict, (published, hidden.openapi())))


def spoilt(value):
    """Copies of a JSON value, each with one odd leaf."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: odd} for odd in spoilt(inner))
    elif isinstance(value, list):
        yield from ([odd] for odd in spoilt(value[0]))
    elif isinstance(value, str):
        yield from ODD_TIMES if value.endswith("Z") else ODD_TEXT
    elif isinstance(value, int):
        yield from ODD_NUMBERS


@pytest.mark.parametrize("route", FUZZED, ids=str)
def test_each_value_of_a_valid_request_replaced_by_an_odd_one(api_on_postgres, route):
    api, who = api_on_postgres, "worker" if route.allowed == WORKER else "admin"
    api.keep_holding()
    faults = []
    for part, valid in {
        "names": route.names(api),
        "query": route.query,
        "body": route.body,
    }.items():
        for odd in spoilt(valid):
            response = route.send(api, who, **{part: odd})
            if response.status_code >= 500:
                faults.append((f"{odd!a:.600}", response.text))
            elif response.status_code == 204 and route.template.endswith("finish"):
                api.keep_holding()
    assert faults == []
    api.rig.settle()
    for listing in ("runs", "workers", "devices", "queue", "tests", "incidents", "audit"):
        assert api.ask("admin", "GET", f"/api/v1/{listing}").ok


@pytest.mark.parametrize("route", [r for r in FUZZED if "identity" not in r.template], ids=str)
def test_schemathesis(api, document, route):
    hidden = route.allowed == WORKER
    operation = document[hidden][route.template.replace(":path", "")][route.method]
    checks = [not_a_server_error]
    checks += [] if hidden else [status_code_conformance, response_schema_conformance]
    modes = [schemathesis.GenerationMode.POSITIVE]
    if route.names(api) or route.query or route.body:
        modes.append(schemathesis.GenerationMode.NEGATIVE)
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

    @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases, st.booleans())
    def check(case, on_what_exists):
        if on_what_exists:
            case.path_parameters = route.names(api)
        headers = api.headers("worker" if hidden else "admin")
        case.call_and_validate(api.url, api.session, headers=headers, checks=checks)

    check()


def test_a_workers_body_that_is_no_record_is_named(api):
    response = api.ask("worker", "POST", "/api/v1/worker/heartbeat", ["no record"])
    assert (response.status_code, response.json()["detail"][:6]) == (422, "body: ")
