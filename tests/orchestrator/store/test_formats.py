"""Values that are computed, stored, and later looked up. Every literal is what 0.1.0 gave."""

import json
from typing import NamedTuple

import pytest
from pydantic import Field, create_model

from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import (
    Artifact,
    DeviceNeed,
    JobDefinition,
    JobSpec,
    MetricRule,
    Selection,
    Trust,
)
from rigci.flows.wire.steps import StepDefinition
from rigci.orchestrator.model.records import Demand
from rigci.orchestrator.model.triage import Hardware
from rigci.orchestrator.store import rollups, tokens
from rigci.orchestrator.store.tables.columns import hash_key

# As stored, with every default written out, so a default that changes is noticed too.
PLAIN = """
{"repo": "project", "flow": "ci", "tree": "t", "job": {"name": "unit", "key": "unit",
"steps": [{"kind": "run", "name": "make", "command": "", "globs": [], "env": {}, "timeout": null,
"always": false, "on_device": false, "shell": null, "working_directory": null, "report": [],
"format": null, "args": [], "retries": 0, "test_timeout": null, "allow_empty": false, "to": null,
"variable": "", "fallback": null}], "matrix": {}, "runs_on": [], "needs": [], "device": null,
"shards": 1, "timeout": 7200.0, "queue_timeout": 3600.0, "flaky": "allow", "checkout": true,
"submodules": false, "env": {}, "secrets": [], "artifacts": [], "reuse": false,
"unless_changed": [], "unstable": false, "metrics": {}}, "inputs": {}, "artifacts": [],
"selection": {"tests": [], "repeat": 1, "retries": null}, "trust": {"pull": null, "fork": false}}
"""
# No field is at its default.
FULL = """
{"repo": "project", "flow": "on-device", "tree": "t", "job": {"name": "unit (SM8650)",
"key": "unit", "steps": [{"kind": "gtest", "name": "größe", "command": "make",
"globs": ["*_test"], "env": {"B": "2", "A": "1"}, "timeout": 1.5, "always": true,
"on_device": true, "shell": "sh", "working_directory": "out", "report": ["*.xml"],
"format": "junit", "args": ["-v"], "retries": 2, "test_timeout": 30.0, "allow_empty": ["dsp_*"],
"to": "bin", "variable": "CC", "fallback": "cc"}], "matrix": {"soc": "SM8650"},
"runs_on": ["linux"], "needs": ["build"], "device": {"soc": "SM8650", "serial": "R5",
"labels": ["npu"], "allow_virtual": true}, "shards": 2, "timeout": 60.0, "queue_timeout": 90.0,
"flaky": "block", "checkout": false, "submodules": true, "env": {"C": "3"}, "secrets": ["KEY"],
"artifacts": ["out"], "reuse": true, "unless_changed": ["src/**"], "unstable": true,
"metrics": {"ms": {"better": "lower", "tolerance": 0.05, "relative": false}}},
"inputs": {"z": "ü", "a": "1"}, "artifacts": [{"path": "out/a",
"sha256": "0000000000000000000000000000000000000000000000000000000000000000", "size": 1,
"mode": 493}], "selection": {"tests": ["relu"], "repeat": 5, "retries": 0}, "trust": {"pull": 7,
"fork": true}}
"""
QUEUED = (
    '{"labels":["linux"],"fork":false,"device":true,"soc":"SM8650","serial":null,'
    '"device_labels":[],"allow_virtual":false,"avoid_workers":[],"avoid_devices":[]}'
)
FINGERPRINTS = {
    PLAIN: "dfe039dbe5baa90a10d135b6de4850adca3b6ef8433edf06e5666246c5aee28f",
    FULL: "d07185b3b5013a30cda8352284315e468e0e1fb2b5094f8cd9da85fbd5e94f00",
}


class Limits(Record):
    memory: int = 0


LATER_FIELDS = {
    "a_flag": (bool, True),
    "a_text": (str | None, None),
    "a_duration": (float, 60),
    "a_list": (tuple[str, ...], ()),
    "a_mapping": (dict[str, str], Field(default_factory=dict)),
    "a_record": (Limits, Limits()),
}


def later(record, **fields):
    """The record as a later release might have it."""
    return create_model("Renamed", __base__=record, **LATER_FIELDS, **fields)


def spec(stored):
    return JobSpec.model_validate_json(stored)


@pytest.mark.parametrize("stored", FINGERPRINTS, ids=["plain", "full"])
def test_job_fingerprints(stored):
    assert spec(stored).fingerprint == FINGERPRINTS[stored]


@pytest.mark.parametrize("stored", FINGERPRINTS, ids=["plain", "full"])
def test_a_later_field_counts_in_a_fingerprint_only_once_it_is_set(stored):
    job = later(
        JobDefinition,
        steps=(tuple[later(StepDefinition), ...], ...),
        device=(later(DeviceNeed) | None, None),
        metrics=(dict[str, later(MetricRule)], {}),
    )
    selection, trust = later(Selection), later(Trust)
    later_spec = later(
        JobSpec,
        job=(job, ...),
        artifacts=(tuple[later(Artifact), ...], ()),
        selection=(selection, selection()),
        trust=(trust, trust()),
    )
    read = later_spec.model_validate_json(stored)
    stored_again = later_spec.model_validate_json(read.model_dump_json())
    assert read.fingerprint == stored_again.fingerprint == FINGERPRINTS[stored]
    changed = json.loads(stored)
    changed["job"]["steps"][0]["a_record"] = {"memory": 1}
    assert later_spec.model_validate(changed).fingerprint != FINGERPRINTS[stored]


class Board(NamedTuple):
    """`Hardware`, renamed and with one more field."""

    soc: str = ""
    virtual: bool = False
    firmware: str = ""


@pytest.mark.parametrize("hardware", [Hardware, Board])
def test_variants(hardware):
    assert rollups.variant(spec(PLAIN), hardware()) == -5032810489142973422
    assert rollups.variant(spec(FULL), hardware("SM8650", True)) == 3327586715797836482


@pytest.mark.parametrize("demand", [Demand, later(Demand)], ids=["today", "later"])
def test_a_queued_shard_is_found_by_the_text_that_it_was_stored_with(demand):
    assert demand.model_validate_json(QUEUED).model_dump_json() == QUEUED


def test_a_later_demand_is_stored_once_it_is_set():
    demand = later(Demand)(a_text="podman")
    assert type(demand).model_validate_json(demand.model_dump_json()) == demand


def test_the_keys_of_tests_and_tokens():
    assert hash_key("relu_test::Relu.Größe") == 5084712671441550588
    assert tokens.digest("rigci_test") == (
        "597e8c98a614aa4b8a0c9d3320a71a0ee892cc07a6775cfa33defedf9ff46193"
    )
