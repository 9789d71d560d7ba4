import pytest
from playwright.sync_api import expect, sync_playwright

from tests.orchestrator.web.scene import lab_hub, stage
from tests.orchestrator.web.site import PATIENCE_MS, serving
from tests.programs import need


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    chromium = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with lab_hub(tmp_path_factory.mktemp("farm"), checks={"reviews": 1}) as hub:
        yield hub


@pytest.fixture(scope="module")
def scene(hub):
    return stage(hub)


@pytest.fixture(scope="module")
def site(hub, scene):
    with serving(hub.farm) as site:
        yield site


@pytest.fixture
def public(hub, monkeypatch):
    repos = hub.farm.config.repos
    monkeypatch.setitem(repos, "project", repos["project"].model_copy(update={"public": True}))
