"""The pages in Chromium. Every test also fails on a console error or a request to another site."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.status import Status
from rigci.orchestrator.store import attempts, incidents
from rigci.orchestrator.triage.quarantine import quarantine
from tests.orchestrator.harness import passed
from tests.orchestrator.web.scene import finish_build, finish_tests, work
from tests.orchestrator.web.site import PATIENCE_MS
from tests.programs import TOOLS, missing

MARKUP = "\"'><img src=x onerror=document.title='ran'><script>document.title='ran'</script>"


@pytest.fixture
def complaints():
    seen = []
    yield seen
    assert seen == []


@pytest.fixture
def stranger(browser, site, complaints):
    def on_message(message):
        if message.type in ("error", "warning"):
            complaints.append(message.text)

    def on_request(request):
        if not request.url.startswith(site.url):
            complaints.append(request.url)

    with browser.new_context(base_url=site.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", on_message)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", on_request)
        yield page


@pytest.fixture
def page(stranger, site):
    cookie = site.visitor("admin").session.cookies["rigci"]
    stranger.context.add_cookies([{"name": "rigci", "value": cookie, "url": site.url}])
    return stranger


def numbered(first, last):
    return b"".join(b"line %d\n" % number for number in range(first, last + 1))


def test_a_live_run_is_followed_to_its_end(hub, page):
    page.goto(f"/runs/{hub.trigger(inputs={'note': 'live'})}")
    expect(page.locator("#banner")).to_contain_text("3 jobs pending")
    link = page.locator("#job-list").get_by_role("link", name="build")
    link.focus()
    page.evaluate("window.notReloaded = true")

    finish_build(hub, hub.claim("build"))
    expect(page.locator("#banner")).to_contain_text("2 jobs pending")
    work(hub, ["Pool.Reuse"])
    expect(page.locator("#blocking")).to_contain_text("Pool.Reuse")
    expect(page.get_by_role("button", name="Rerun failed")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.locator("main")).to_have_attribute("data-refresh", "0")
    expect(link).to_be_focused()
    assert page.evaluate("window.notReloaded")


def test_a_live_log_grows_and_moves_on_to_the_next_step(hub, page):
    run = hub.trigger(jobs=("build",))
    assignment = hub.claim()
    log = hub.farm.log(assignment.attempt)

    def report(*steps):
        with hub.farm.write() as db:
            attempts.show_steps(db, assignment.attempt, steps)

    first = StepResult(kind="run", name="configure", status=Status.RUNNING)
    report(first)
    log.append(0, numbered(1, 300) + b"half a")
    page.goto(f"/jobs/{hub.job(run).id}")
    expect(page.locator(".line").last).to_contain_text("half a")

    log.append(log.size, b" line\n" + numbered(302, 600))
    expect(page.locator(".line > a")).to_have_text([str(n) for n in range(1, 601)])
    expect(page.locator(".line").nth(300)).to_contain_text("half a line")

    log.append(log.size, b"the step's last words\n")
    first = first.model_copy(update={"status": Status.PASSED, "duration": 2})
    second = StepResult(kind="run", name="compile", status=Status.RUNNING, log_offset=log.size)
    report(first, second)
    log.append(log.size, b"a long line " * 5000 + b"\ncompiling\n")
    expect(page.get_by_text("compiling")).to_be_visible()
    expect(page.get_by_text("last words")).to_be_visible()
    hub.finish(
        assignment, passed(steps=(first, second.model_copy(update={"status": Status.PASSED})))
    )
    expect(page.locator("#banner")).to_contain_text("Passed")
    expect(page.locator("details").first.locator(".line")).to_have_count(601)


def test_a_live_log_keeps_its_marked_line_and_its_search_goes_on(hub, page):
    run = hub.trigger(jobs=("build",))
    assignment = hub.claim()
    log = hub.farm.log(assignment.attempt)
    log.append(0, numbered(1, 20) + b"a nee")
    page.goto(f"/jobs/{hub.job(run).id}?q=needle")
    expect(page.locator("#matches")).to_have_text("No line holds that.")
    page.get_by_role("link", name="5", exact=True).click()

    log.append(log.size, b"dle\n" + numbered(22, 620) + b"a needle")
    expect(page.locator(".steps .line > a")).to_have_text([str(n) for n in range(1, 622)])
    expect(page.locator(".hit")).to_have_count(2)
    log.append(log.size, b" again\n" + numbered(622, 900))
    expect(page.locator(".steps .line").last).to_contain_text("line 900")
    expect(page.locator(".hit")).to_have_text(["21a needle", "621a needle again"])
    expect(page.locator("#focus > span")).to_have_text("line 5")
    expect(page.locator("#focus")).to_be_in_viewport()
    finish_build(hub, assignment)


def test_a_late_hit_is_shown_and_leaves_the_list_as_it_is(hub, page):
    run = hub.trigger(jobs=("build",))
    assignment = hub.claim()
    hub.farm.log(assignment.attempt).append(0, b"hit\n" * 70 + b"a word " * 20_000 + b"HIT!\n")
    finish_build(hub, assignment)
    page.goto(f"/jobs/{hub.job(run).id}?q=hit")
    page.get_by_role("link", name="Search on").click()
    page.locator(".hit").nth(70).click()
    for hits in (71, 21):
        expect(page.locator("#hit")).to_have_text("HIT")
        expect(page.locator("#hit")).to_be_in_viewport()
        expect(page.locator(".hit")).to_have_count(hits)
        page.goto(page.url.replace("#", "&again#"))


def test_a_filter_waits_for_the_keyboard_and_is_true_after_back(page, scene):
    page.goto("/repos/project/runs")
    status = page.get_by_label("Status")
    status.select_option("failed")
    page.wait_for_url(re.compile("status=failed"))
    page.go_back()
    expect(status).to_have_value("")
    status.press("ArrowDown")
    status.press("ArrowDown")
    page.get_by_label("Commit").fill(scene.red[:7])
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(f"status=queued.*commit={scene.red[:7]}"))


def test_a_refresh_never_offers_a_commit_that_was_pushed_since(hub, page):
    number = hub.open(author="stranger", files={"fork.txt": "read"})
    page.goto(f"/repos/project/pulls/{number}")
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_have_text(f"Approve {hub.head(number)[:7]}")
    unread = hub.push(number, {"fork.txt": "unread"})
    page.evaluate("refresh()")
    expect(approve).to_have_count(0)
    page.get_by_role("link", name="open the page anew").click()
    expect(approve).to_have_text(f"Approve {unread[:7]}")


def test_a_devices_form_outlasts_a_refresh_and_reaches_no_other_device(hub, page):
    page.goto("/lab")
    page.get_by_role("button", name="Reserve spare…").press("Enter")
    for key in ("Tab", "Tab", *"mine"):
        page.keyboard.press(key)
    with hub.farm.write() as db:
        quarantine(hub.farm, db, "p2", "cracked", "bob")
    page.evaluate("refresh()")
    expect(page.locator("#device-p2")).to_contain_text("cracked")
    page.keyboard.press("Enter")
    expect(page.locator("#device-spare .wide")).to_contain_text("mine")
    page.get_by_role("button", name="Restore p2").dblclick()
    expect(page.locator("#device-p2 .status")).to_have_text("ready")

    page.get_by_role("button", name="Quarantine spare…").click()
    page.locator(":popover-open").get_by_label("Reason").fill("hot")
    with hub.farm.write() as db:
        quarantine(hub.farm, db, "spare", "swollen", "bob")
    page.evaluate("refresh()")
    expect(page.locator(":popover-open")).to_have_count(0)
    expect(page.locator("#device-spare")).to_contain_text("swollen")


def test_a_double_click_starts_one_run_and_a_return_to_the_form_another(hub, page):
    before = len(hub.runs())
    page.goto("/repos/project/start")
    for count in (1, 2):
        page.get_by_role("button", name="Start nightly").dblclick()
        page.wait_for_url(re.compile(r"/runs/\d+"))
        assert len(hub.runs()) == before + count
        page.go_back()
    work(hub)


def test_a_failing_test_leads_to_its_line_of_the_log(page, scene):
    page.goto(f"/runs/{scene.run.id}")
    expect(page.locator("#blocking .command")).to_be_in_viewport()
    page.locator("#excused").get_by_role("link", name="Log").first.click()
    line = page.locator("#focus")
    expect(line).to_contain_text("[ FAILED ] Conv.Pads: expected 6, got 7")
    expect(line).to_be_in_viewport()
    expect(line.locator(".red")).to_have_css("color", "rgb(197, 38, 47)")

    page.get_by_role("link", name="First error").click()
    expect(line).to_contain_text("Relu.Clamps")
    page.get_by_role("link", name="90", exact=True).click()
    page.goto(page.url.partition("#")[0])
    expect(line.locator("a")).to_have_text("90")
    expect(line).to_be_in_viewport()


def test_a_long_log_is_unfolded_paged_and_searched(hub, page, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.web.logs._SECONDS", 0)
    run = hub.trigger(jobs=("build",))
    assignment = hub.claim()
    hub.farm.log(assignment.attempt).append(0, numbered(1, 300_000))
    finish_build(hub, assignment)
    page.goto(f"/jobs/{hub.job(run).id}")
    numbers = page.locator(".steps .line > a")
    expect(numbers).to_have_count(0)

    page.locator("summary", has_text="make").press("Enter")
    expect(numbers.last).to_have_text("400")
    page.get_by_role("link", name="Show from the top").click()
    expect(numbers.last).to_have_text("800")
    page.get_by_role("link", name="Show from the bottom").click()
    expect(numbers.last).to_have_text("300000")

    page.get_by_role("searchbox").fill("LINE 299123")
    page.keyboard.press("Enter")
    page.locator(".hit").click()
    expect(page.locator("#focus > span")).to_have_text("line 299123")
    page.get_by_role("searchbox").fill("absent")
    page.keyboard.press("Enter")
    expect(page.locator("#matches")).to_have_text("No line holds that.")


def test_a_person_signs_in_and_reruns_by_keyboard(hub, site, stranger, scene, public):
    stranger.goto(f"/runs/{scene.run.id}")
    expect(stranger.get_by_role("button", name="Rerun failed")).to_have_count(0)
    stranger.get_by_role("link", name="Sign in").press("Enter")
    expect(stranger.get_by_label("Token")).to_be_focused()
    stranger.keyboard.insert_text(site.token("grace", "user"))
    stranger.keyboard.press("Enter")
    stranger.get_by_role("button", name="Rerun failed").press("Enter")
    expect(stranger.locator(".facts")).to_contain_text(f"rerun of run {scene.run.id}")
    work(hub)
    expect(stranger.locator("#banner")).to_contain_text("All 3 jobs passed")
    assert hub.runs()[-1].actor == "grace"
    assert stranger.evaluate("document.cookie") == ""


def test_markup_in_what_users_write_does_nothing(hub, page, site):
    number = hub.open({"markup.txt": "x"}, title=MARKUP, html_url="javascript:void(0)")
    hub.github.push(number, hub.change({}, hub.head(number), message=MARKUP))
    hub.hint(pull=number)
    hub.sync()
    finish_build(hub, hub.claim("build"), {f"{MARKUP}.html": b"x"}, summary=MARKUP)
    for _ in hub.offered():
        finish_tests(hub, hub.claim(), [MARKUP], message=MARKUP)
    work(hub, [MARKUP], by_commit={hub.runs(pr=number)[-1].base: []}, message=MARKUP)
    with hub.farm.write() as db:
        incidents.add(db, hub.time, "ada", repo=None, title=MARKUP, url=None, blocking=False)
    run = hub.report(hub.runs(pr=number)[-1].id)
    headers = {"Authorization": f"Bearer {site.token('reporter', 'user')}"}
    report = site.visitor().get(f"/api/v1/runs/{run.id}/report?format=html", headers=headers)

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main :is(script, [onerror], [href^=javascript])").count() == 0
        assert page.title() != "ran"

    repo, (build, test, _) = "/repos/project", [f"/jobs/{job.id}" for job in run.jobs]
    for path in ("/", repo, f"{repo}/pulls", f"{repo}/pulls/{number}", f"/runs/{run.id}", build):
        page.goto(path)
        check()
    page.get_by_role("link", name="preview").click()
    check()
    for path in (f"{test}?q=onerror", f"{test}/tests", f"{repo}/tests?q=onerror"):
        page.goto(path)
        check()
    page.get_by_role("link", name=MARKUP).first.click()
    check()
    page.goto("about:blank")
    page.set_content(report.text)
    check()
    expect(page.locator(".verdict.new")).to_have_css("background-color", "rgb(197, 38, 47)")


def test_a_private_preview_has_its_styles_images_scripts_and_links(page, scene):
    page.goto(f"/jobs/{scene.build.id}/preview/docs/index.html")
    frame = page.frame_locator("iframe")
    expect(frame.locator("h1")).to_have_text("Manual with a script")
    expect(frame.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 7)
    frame.get_by_role("link", name="API").click()
    expect(frame.locator("h1")).to_have_text("The API")


REPORTED = """
import pytest_html

def test_passes():
    pass

def test_fails(extras):
    extras.append(pytest_html.extras.text("the dump", name="Dump"))
    assert 1 == 2
"""


def test_a_pytest_html_report_and_download_links_work_in_a_preview(hub, page, tmp_path):
    (tmp_path / "test_it.py").write_text(REPORTED)
    plugins = ("pytest_metadata.plugin", "pytest_html.plugin", "pytest_html.fixtures")
    options = [*(f"-p{name}" for name in plugins), "--html=r.html", "--self-contained-html"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, check=False)
    links = '<!doctype html><a href="a.txt" download>Text</a> <a href="a.zip" target=_blank>Zip</a>'
    files = {"r.html": (tmp_path / "r.html").read_bytes(), "links.html": links.encode("utf-16")}
    run = hub.trigger(jobs=("build",))
    finish_build(hub, hub.claim(), files | {"a.txt": b"text", "a.zip": b"PK\3\4"})
    frame = page.frame_locator("iframe")

    def downloaded(name):
        with page.expect_download() as download:
            frame.get_by_role("link", name=name).click()
        return download.value.path().read_bytes()

    page.goto(f"/jobs/{hub.job(run).id}/preview/r.html")
    expect(frame.locator(".col-result")).to_have_text(["Failed", "Passed"])
    assert downloaded("Dump") == b"the dump"
    frame.locator("[data-test-result=passed]").uncheck()
    expect(frame.locator(".col-result")).to_have_text(["Failed"])
    page.goto(f"/jobs/{hub.job(run).id}/preview/links.html")
    assert (downloaded("Text"), downloaded("Zip")) == (b"text", b"PK\3\4")
    assert page.frames[1].evaluate("document.compatMode") == "CSS1Compat"


def test_a_preview_cannot_reach_the_viewers_session(page, scene, complaints):
    reach = """async () => {
        const works = async (act) => { try { await act(); return true } catch { return false } };
        return [
            await works(() => fetch("app.js")),
            await works(() => cookieStore.getAll().then((all) => all[0].value)),
            await works(() => localStorage.getItem("ours").length),
            await works(() => fetch("/lab", {credentials: "include"})),
        ];
    }"""
    page.goto(f"/jobs/{scene.build.id}/preview/docs/index.html")
    page.evaluate("localStorage.ours = 'kept'")
    framed = page.frames[1]
    assert framed.evaluate("origin") == "null"
    assert framed.evaluate(reach) == [True, False, False, False]
    page.goto(framed.url)
    assert page.evaluate(reach) == [True, False, False, False]
    complaints[:] = [one for one in complaints if not re.search("CORS|ERR_FAILED", one)]


def test_a_charts_points_are_reached_by_keyboard(page, scene):
    page.goto("/repos/project/trends?flow=ci")
    page.get_by_role("button", name="Show").focus()
    shown = page.locator("a:focus .readout")
    page.keyboard.press("Tab")
    expect(shown).to_have_text(f"{scene.red[:7]}: 12")
    expect(shown).to_have_css("opacity", "1")
    page.keyboard.press("ArrowLeft")
    expect(shown).to_have_text(f"{scene.green[:7]}: 10")
    page.keyboard.press("Tab")
    expect(page.locator(".chart").nth(1).locator("a:focus")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/jobs/\d+$"))


AXE = TOOLS / "axe" / "node_modules" / "axe-core" / "axe.min.js"
SERIOUS = """async () => {
    const options = { resultTypes: ["violations"], iframes: false, preload: false };
    const { violations } = await axe.run(options);
    return violations
        .filter((rule) => ["serious", "critical"].includes(rule.impact))
        .map((rule) => `${rule.id}: ${rule.nodes[0].html} ${rule.nodes[0].failureSummary}`);
}"""
UNREACHED = """() => [...document.querySelectorAll("a[href], button, input, select, summary")]
    .filter((one) => one.checkVisibility() && !one.closest(".plot, .line"))
    .filter((one) => {
        one.focus({ focusVisible: true, preventScroll: true });
        const shows = getComputedStyle(one).outlineStyle !== "none";
        return document.activeElement !== one || one.tabIndex < 0 || !shows;
    })
    .map((one) => one.outerHTML)"""


def test_every_page_passes_axe_takes_the_keyboard_and_fits_a_phone(hub, page, scene, complaints):
    axe = AXE.read_text() if AXE.exists() else missing("axe-core")
    many = hub.trigger(jobs=("test (SM8650)",))
    work(hub, [f"Op.N{n}" for n in range(6)])
    run, job, build = f"/runs/{scene.run.id}", f"/jobs/{scene.test.id}", f"/jobs/{scene.build.id}"
    own = ["", "/runs", "/tests", "/tests/history?test=Conv.Pads", "/trends", "/start", "/pulls"]
    paths = [f"/repos/project{path}" for path in (*own, "/pulls/1")]
    paths += ["/", "/lab", "/schedules", run, f"/runs/{many}/failures", f"{run}/artifacts"]
    log = f"{job}?q=failed"
    paths += [log, f"{job}/tests", f"{build}/preview/docs/", "/absent", "/sign-in"]
    found = []
    for path in paths:
        if path == "/sign-in":
            page.context.clear_cookies()
        page.goto(path)
        page.evaluate(f"() => {{ {axe} }}")
        own = page.evaluate(UNREACHED)
        # Each pass costs a second, so the light theme is tried on the two most colourful pages.
        for scheme, width in [("light", 1280)] * (path in (run, log)) + [("dark", 360)]:
            page.set_viewport_size({"width": width, "height": 700})
            page.emulate_media(color_scheme=scheme)
            own += page.evaluate(SERIOUS)
        if page.evaluate("document.documentElement.scrollWidth") > 360:
            own.append("too wide for a phone")
        found += [f"{path}: {one}" for one in own]
    assert not found, "\n".join(found)
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 22)")
    complaints[:] = [one for one in complaints if "status of 404" not in one]
