import pytest

from rigci.orchestrator.config.forge import LinkRule
from rigci.orchestrator.pulls.checks import find_links, read_signers
from tests.github import RefusalError

RULES = [
    LinkRule(keyword="Differential Revision:", url="https://phab.example.org/{id}"),
    LinkRule(keyword="Fixes"),
    LinkRule(keyword="supersedes"),
]
ISSUES = "https://github.example/acme/runtime/issues"


def test_checks_are_off_until_configured(make_hub):
    hub = make_hub({"a": "no flows"})
    number = hub.open(body="Fixes #3")
    assert hub.verdict(number) == "success"
    assert "Merge checks" not in hub.comment(number)
    assert "#3" not in hub.comment(number)


def test_every_commit_author_must_be_in_the_target_branchs_signers_file(make_hub, monkeypatch):
    rule = {"signers": "CLA.txt", "url": "https://example.org/cla"}
    hub = make_hub({"CLA.txt": "Test <TEST@example.org>\n"}, checks={"cla": rule})
    number = hub.open()
    assert hub.verdict(number) == "success"
    with monkeypatch.context() as patch:
        patch.setenv("GIT_AUTHOR_EMAIL", "ada@example.org")
        hub.github.commits[number] = [("ada@example.org", "ada")]
        hub.push(number, {"CLA.txt": "test@example.org\nada\n"})
    hub.push(number)
    assert hub.verdict(number) == "failure"
    assert "not signed by ada ([how to sign](https://example.org/cla))" in hub.comment(number)
    hub.push(number, {"CLA.txt": "Test <TEST@example.org>\n"})
    hub.repo.commit({"CLA.txt": "test@example.org\n@Ada  # since May\n"})
    hub.hint(refs=True)
    assert hub.verdict(number) == "success"
    hub.repo.commit({"CLA.txt": None})
    hub.hint(refs=True)
    assert hub.verdict(number) == "error"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_signers_files_as_editors_write_them(encoding):
    text = "Ada\r\n\r\n# a comment\r\n  Zoë <zoe@example.org>  \r\n"
    assert read_signers(text.encode(encoding)) == {"ada", "zoe@example.org"}


def test_a_cla_from_another_services_status_is_found_by_polling(make_hub):
    hub = make_hub({"a": "no flows"}, checks={"cla": {"status": "license/cla"}})
    number = hub.open()
    assert hub.verdict(number) == "pending"
    for state in ("failure", "success"):
        hub.github.set_status(hub.head(number), "license/cla", state)
        hub.poll()
        assert hub.verdict(number) == state


def test_required_reviews(make_hub):
    hub = make_hub({"a": "no flows"}, checks={"reviews": 1})
    number = hub.open()

    def after(login, state):
        hub.github.review(number, login, state)
        hub.hint(pull=number)
        return hub.verdict(number)

    assert after("stranger", "APPROVED") == "pending"
    assert after("maintainer", "APPROVED") == "pending"
    assert after("reviewer", "APPROVED") == "success"
    assert after("reviewer", "COMMENTED") == "success"
    assert after("reviewer", "CHANGES_REQUESTED") == "failure"
    assert after("reviewer", "APPROVED") == "success"
    hub.github.reviews[number][-1]["state"] = "DISMISSED"
    hub.poll()
    assert hub.verdict(number) == "pending"


def test_a_check_that_cannot_be_read_blocks_and_flows_still_run(make_hub):
    hub = make_hub(checks={"reviews": 1})

    def trouble(method, path):
        if path.endswith("/reviews"):
            raise RefusalError(403, "Resource not accessible")

    hub.github.trouble = trouble
    number = hub.open()
    hub.work()
    assert hub.states(number) == {"rigci": "error", "rigci/ci": "success"}
    assert "Resource not accessible" in hub.comment(number)


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        ("Differential Revision: D123", ["https://phab.example.org/D123"]),
        ("Differential Revision: [D123](https://evil.example)", ["https://phab.example.org/D123"]),
        ("differential revision: https://evil.example/x/D123", ["https://phab.example.org/D123"]),
        ("Differential Revision: none yet", []),
        ("fixes #1, #2 and #3. Fixes: #1", [f"{ISSUES}/1", f"{ISSUES}/2", f"{ISSUES}/3"]),
        ("This supersedes #9", [f"{ISSUES}/9"]),
        ("prefixes #4; fixes 5 bugs; fixes #6b; fixes\n#7", []),
    ],
)
def test_trailers_and_references(text, urls):
    links = find_links(RULES, text, "https://github.example/acme/runtime/pull/5")
    assert [link.url for link in links] == urls


def test_links_come_from_the_description_and_from_commit_messages(make_hub):
    rules = [rule.model_dump(exclude_none=True) for rule in RULES]
    hub = make_hub(links=rules)
    head = hub.change({"a": "b"}, message="Mend\n\nDifferential Revision: D77")
    number = hub.github.open_pull(head, body="Fixes #3")
    hub.poll()
    assert "[`D77`](https://phab.example.org/D77)" in hub.comment(number)
    assert f"[`#3`]({ISSUES}/3)" in hub.comment(number)


def test_co_authors_must_have_signed_too(make_hub):
    signers = "test@example.org\nada\n"
    hub = make_hub({"CLA.txt": signers}, checks={"cla": {"signers": "CLA.txt"}})
    message = (
        "Mend\n\nco-authored-by: Zoë <ZOE@example.org>\n\nMore\n\n"
        "Co-Authored-By: Ada <12+Ada@users.noreply.github.com>"
    )
    number = hub.github.open_pull(hub.change({"a": "b"}, message=message))
    hub.poll()
    assert hub.verdict(number) == "failure"
    assert "not signed by Zoë" in hub.comment(number)
    hub.repo.commit({"CLA.txt": signers + "zoe@example.org\n"})
    hub.hint(refs=True)
    assert hub.verdict(number) == "success"
