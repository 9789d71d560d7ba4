"""The comment keeps people's text as text, and fits the forge."""

from markdown_it import MarkdownIt

from rigci.flows.wire.outcome import ErrorLine
from rigci.flows.wire.report import Failure
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.publish.comment import Preview, draw
from rigci.orchestrator.publish.statuses import annotations, flow_check
from rigci.orchestrator.pulls.state import MergeCheck, Omission, Start, Waiver
from rigci.orchestrator.pulls.view import pull_view
from rigci.orchestrator.store import incidents
from tests.orchestrator.harness import failed

EVIL = "@victim #12 <img src=x> [a](http://evil.example) ``` ` | **b**\n\n# h\n@victim"


def failed_view(hub):
    number = hub.open()
    hub.work(lambda _: failed())
    with hub.farm.read() as db:
        return pull_view(hub.farm, db, "project", number)


def changed(record, **fields):
    return record.model_copy(update=fields)


def with_failures(view, failures, **job_fields):
    run = view.runs[0]
    job = changed(run.jobs[0], failures=failures, **job_fields)
    return changed(view, runs=(changed(run, jobs=(job,)),))


def test_no_text_of_a_users_becomes_markup_or_a_mention(hub):
    with hub.farm.write() as db:
        incidents.add(db, hub.time, EVIL, repo=None, title=EVIL, url=None, blocking=True)
    fields = dict.fromkeys(("test", "message", "evidence", "reproduce"), EVIL)
    failure = Failure(verdict=Verdict.NEW, blocking=True, **fields)
    view = with_failures(failed_view(hub), (failure,), name=EVIL, removed_tests=(EVIL,))
    omission = Omission(flow=EVIL, jobs=(EVIL,), behind=False)
    state = changed(
        view.state,
        pull=changed(view.state.pull, title=EVIL, branch=EVIL, base_branch=EVIL),
        starts=(Start(flow="ci", files=(EVIL,), file_count=1), Start(flow=EVIL, label=EVIL)),
        problems=(EVIL,),
        omissions=(changed(omission, jobs=("other", EVIL)),),
        waiver=Waiver(by=EVIL, omissions=(omission,)),
        checks=(MergeCheck(name="CLA", state="failure", text=EVIL),),
    )
    body = draw(changed(view, state=state), [Preview(EVIL, "https://ci.example.org/a b)")])
    blocks = MarkdownIt("commonmark").enable("table").parse(body)
    inline = [token for block in blocks for token in block.children or ()]
    prose = "".join(token.content for token in inline if token.type == "text")
    assert "victim" in prose
    assert "@victim" not in prose
    assert "#12" not in prose
    assert {t.content for t in inline if t.type == "html_inline"} == {"<sub>", "</sub>"}
    links = [token.attrs["href"] for token in inline if token.type == "link_open"]
    assert all(link.startswith("https://ci.example.org/") for link in links)
    assert not [block for block in blocks if block.tag == "h1"]


def test_a_report_that_is_too_long_is_cut_with_a_link_and_the_verdict_stands(hub):
    causes = [f"{'x' * (n % 10)}y{'z' * (n // 10)} " + "é" * 300 for n in range(150)]
    failures = tuple(
        Failure(test=f"{verdict}_{n}", verdict=verdict, blocking=blocks, message=causes[n % 150])
        for verdict, blocks in ((Verdict.FLAKY, False), (Verdict.NEW, True))
        for n in range(1000)
    )
    view = with_failures(failed_view(hub), failures, blocking=True)
    view = changed(view, runs=(changed(view.runs[0], blocking=True),))
    body = draw(view)
    assert 30_000 < len(body.encode()) < 65_536
    assert "## ❌ 1,000 new failures, 1,000 unrelated" in body
    assert "more, in the full report" in body
    assert f"[Full report]({view.url})" in body
    check = flow_check(view.runs[0])
    assert (check.state, view.runs[0].url in check.summary) == ("failure", True)
    assert len(check.summary.encode()) < 65_535


def test_a_compilers_error_is_annotated_where_the_file_is_tracked(hub):
    texts = ("/usr/include/vector:9:1: error: no", "../src/relu.cc:41:7: error: no")
    errors = tuple(ErrorLine(text=text, line=900, offset=0) for text in texts)
    failure = Failure(test=None, step="make", verdict=Verdict.NEW, blocking=True, errors=errors)
    (run,) = with_failures(failed_view(hub), (failure,)).runs
    (note,) = annotations(run, ["relu.cc", "src/relu.cc"], lambda _, line: line)
    assert (note.path, note.line) == ("src/relu.cc", 41)
