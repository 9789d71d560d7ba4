"""Each comparison fails on a loss and passes an addition, in the first release's snapshots."""

import copy
import json
from functools import reduce
from operator import getitem

import pytest

from tests.release import additions
from tests.release.farm import RELEASES
from tests.release.interface import parse_help, shape

GONE = object()
MODELS = "components > schemas"
RUNS = "paths > /api/v1/runs"
JOB = "$defs > Job > properties"
NEW_PARAMETER = {"name": "more", "kind": "KEYWORD_ONLY", "default": "None"}
NEW_QUERY = {"in": "query", "name": "more", "schema": {"type": "string"}}


def compare(name, place, value):
    """With the part at `a > b > c` removed, replaced, or passed through a function."""
    old = json.loads((RELEASES[0] / f"{name}.json").read_text())
    new = copy.deepcopy(old)
    *way, last = (int(key[1:]) if key[0] == "#" else key for key in place.split(" > "))
    holder = reduce(getitem, way, new)
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value(holder[last]) if callable(value) else value
    assert json.dumps(new) != json.dumps(old)
    return list(getattr(additions, f"in_{name.replace('answers', 'values')}")(old, new))


@pytest.mark.parametrize(
    ("name", "place", "value", "complaint"),
    [
        ("help", "rigci tests mute", GONE, "rigci tests mute is gone"),
        ("help", "rigci logs > flags > -f", GONE, "rigci logs -f is gone"),
        ("help", "rigci logs > arguments > #1", GONE, "argument 2 is gone"),
        ("help", "rigci logs > arguments > #1 > needed", True, "argument 2 is now required"),
        ("help", "rigci lint > arguments > #0 > many", False, "no longer repeats"),
        ("help", "rigci run > flags > --more", {"needed": True}, "--more is now required"),
        ("help", "rigci run > flags > --json > takes a value", True, "takes a value"),
        ("help", "rigci run > flags > --repeat > default", "2", "no longer defaults to 1"),
        ("help", "rigci run > flags > --slots > maximum", 8, "tighter maximum"),
        ("help", "rigci report > flags > --format > enum", ["text"], "has lost 'junit'"),
        ("client", "wait", GONE, "wait is gone"),
        ("client", "NotFoundError > bases", ["NotFoundError"], "no longer a kind of InputError"),
        ("client", "run > parameters > #0 > name", "number", "run(run_id) is gone"),
        ("client", "run > parameters > #0 > kind", "KEYWORD_ONLY", "is now KEYWORD_ONLY"),
        ("client", "drain > parameters", lambda old: [NEW_PARAMETER, *old], "has moved"),
        ("client", "wait > parameters > #1 > default", "60", "no longer defaults to None"),
        ("client", "close > parameters", [NEW_PARAMETER | {"default": None}], "now required"),
        ("outputs", "rigci show > $.jobs[].failures[].verdict", GONE, "verdict is gone"),
        ("outputs", "rigci show > $.id", ["string"], "$.id was ['number']"),
        ("openapi", f"{RUNS} > post", GONE, "POST /api/v1/runs is gone"),
        ("openapi", f"{RUNS} > get > parameters > #0", GONE, "query repo is gone"),
        ("openapi", f"{RUNS} > get > parameters > #0 > required", True, "repo is now required"),
        ("openapi", f"{MODELS} > RunRequest > properties > ref", GONE, ".ref is gone"),
        ("openapi", f"{MODELS} > RunRequest > properties > repeat > default", 2, "default of"),
        ("openapi", f"{MODELS} > RunRequest > properties > flow > maxLength", 1, "tighter"),
        ("openapi", f"{MODELS} > Failure > properties > evidence", GONE, "evidence is gone"),
        ("openapi", f"{MODELS} > RunReport > required", [], ".blocking is now optional"),
        ("openapi", f"{MODELS} > Mute > properties > test > type", ["string", "null"], "be null"),
        ("openapi", f"{MODELS} > Verdict > enum", ["new"], "has lost 'flaky'"),
        ("schema", f"{JOB} > shards", GONE, ".shards is gone"),
        ("schema", f"{JOB} > needs", {"type": "array"}, ".needs can no longer be string"),
        ("schema", f"{JOB} > flaky", {"enum": ["allow"]}, "has lost 'block'"),
        ("schema", "$defs > Step > properties > format > anyOf > #0 > enum", ["tap"], "'junit'"),
        ("schema", "$defs > Step > oneOf > #4 > propertyNames > enum", ["deploy"], "steps[]"),
        ("schema", "$defs > Job > required", ["steps", "timeout"], ".timeout is now required"),
        ("answers", "answers > runs > 1 > jobs > #0 > cached", GONE, "cached is gone"),
        ("answers", "answers > runs > 1 > jobs > #0 > cached", 0, "was False and is 0"),
        ("answers", "answers > runs > 1 > jobs > #1", GONE, "jobs was"),
        ("answers", "answers > logs > 1", "", "logs.1 was"),
    ],
)
def test_a_loss_is_named(name, place, value, complaint):
    assert complaint in "\n".join(compare(name, place, value))


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("help", "rigci more", {"arguments": [], "flags": {}}),
        ("help", "rigci run > flags > --more", {"takes a value": True}),
        ("help", "rigci show > arguments", lambda old: [*old, {"name": "more", "many": False}]),
        ("help", "rigci show > arguments > #0 > needed", GONE),
        ("help", "rigci report > flags > --format > enum", lambda old: [*old, "pdf"]),
        ("client", "more", {}),
        ("client", "wait > parameters", lambda old: [*old, NEW_PARAMETER]),
        ("outputs", "rigci show > $.more", ["string"]),
        ("openapi", f"{RUNS} > get > parameters", lambda old: [NEW_QUERY, *old]),
        ("openapi", f"{MODELS} > RunReport > properties > more", {"type": "string"}),
        ("openapi", f"{MODELS} > Verdict > enum", lambda old: [*old, "more"]),
        ("openapi", "paths > /api/v1/more", {"get": {}}),
        ("schema", f"{JOB} > more", {"type": "string"}),
        ("schema", f"{JOB} > shards", lambda old: {"anyOf": [old, {"type": "array"}]}),
        ("answers", "answers > runs > 1 > jobs > #0 > more", 1),
    ],
)
def test_an_addition_passes(name, place, value):
    assert compare(name, place, value) == []


def test_the_names_of_a_schemas_parts_are_no_promise():
    text = (RELEASES[0] / "openapi.json").read_text()
    renamed = text.replace("RunReport", "Run")
    assert renamed != text
    assert list(additions.in_openapi(json.loads(text), json.loads(renamed))) == []


def test_help_is_read_without_its_prose():
    text = """Usage: rigci logs [OPTIONS] {RUN} [job]...

  Print logs.

Arguments:
  RUN <int range>  A run.  [x>=1; required]
  job <str>        Jobs.

Options:
  --format <text|markdown|junit|html>
                   The form, in words that go on for so long that they
                   wrap.  [default:
                   text]
  -f, --follow     Go on.
"""
    forms = ["text", "markdown", "junit", "html"]
    assert parse_help(text) == {
        "arguments": [
            {"name": "RUN", "many": False, "minimum": 1, "needed": True},
            {"name": "job", "many": True},
        ],
        "flags": {
            "--format": {"takes a value": True, "enum": forms, "default": "text"},
            "-f": {"takes a value": False},
            "--follow": {"takes a value": False},
        },
        "commands": [],
    }


def test_a_shape_has_the_keys_and_types_of_every_item():
    assert shape([{"pr": None}, {"pr": 1, "fork": True}]) == {
        "$": ["array"],
        "$[]": ["object"],
        "$[].pr": ["number"],
        "$[].fork": ["boolean"],
    }
