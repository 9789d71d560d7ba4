"""Today's commands, JSON, routes, flow keys and client offer all that each release did."""

import json

import pytest

from tests.release import additions, interface
from tests.release.farm import RELEASES, TODAY, Farm

COMPARISONS = {
    "help": additions.in_help,
    "client": additions.in_client,
    "schema": additions.in_schema,
    "openapi": additions.in_openapi,
    "outputs": additions.in_outputs,
}


def snapshot(release, name):
    return json.loads((release / f"{name}.json").read_text())


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def today(release, tmp_path_factory):
    with Farm(TODAY, tmp_path_factory.mktemp("interface")) as farm:
        return interface.describe(farm, release, snapshot(release, "answers")["runs"])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", COMPARISONS)
def test_there_are_only_additions(release, today, name):
    assert list(COMPARISONS[name](snapshot(release, name), today[name])) == []


def test_every_command_that_printed_json_has_a_sample(release):
    commands = snapshot(release, "help")
    printing = {name for name, about in commands.items() if "--json" in about["flags"]}
    # The schema has a snapshot of its own. The demo is slow, and needs an extra.
    assert printing - snapshot(release, "outputs").keys() == {"rigci demo", "rigci schema"}
