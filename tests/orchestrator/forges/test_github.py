import time

import pytest
import requests

from rigci.flows.errors import InputError
from rigci.flows.git import GitError
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.forges import github as github_app
from rigci.orchestrator.forges.connect import connect
from rigci.orchestrator.forges.protocol import (
    Annotation,
    Check,
    ForgeRefusedError,
    ForgeUnavailableError,
    Stance,
    State,
)
from tests.github import REPO, TOKEN, RefusalError, new_app_key, running_github
from tests.waiting import free_port

SHA = "a" * 40
MARKER = "<!-- rigci: summary -->\n"


def forge_of(github, **changes):
    return connect(ForgeConfig.model_validate(github.forge_settings() | changes))


def check(state, **fields):
    usual = {"name": "rigci", "description": "words", "url": "https://ci.example.org/"}
    return Check(commit=SHA, state=state, **usual | fields)


def refuse(status, message="no", headers=None):
    def trouble(method, path):
        raise RefusalError(status, message, headers)

    return trouble


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN + "\n")
    with running_github() as github:
        yield github


@pytest.fixture
def app(monkeypatch):
    with running_github(app_key=new_app_key(monkeypatch)) as github:
        yield github


@pytest.mark.parametrize(
    "body",
    [
        {"state": "green", "context": "rigci", "description": "d"},
        {"state": "success", "context": "rigci", "description": "d" * 141},
        {"state": "success", "context": "rigci", "description": "d", "url": "x"},
    ],
)
def test_the_stand_in_refuses_what_github_would(github, body):
    url = f"{github.api}/repos/{REPO}/statuses/{SHA}"
    reply = requests.post(url, json=body, headers={"Authorization": f"Bearer {TOKEN}"})
    assert reply.status_code == 422
    assert github.violations.pop()


def test_the_stand_in_limits_writes(github):
    forge = forge_of(github)
    github.writes = [(time.time(), "POST", "")] * 80
    with pytest.raises(ForgeUnavailableError, match="secondary rate limit"):
        forge.put_check(check(State.PENDING), None)
    assert github.violations.pop() == "more than 80 writes in 60 s"


def test_pull_requests_and_who_they_come_from(github):
    github.open_pull(SHA, title="Own", body="text")
    github.open_pull(SHA, author="stranger")
    github.open_pull(SHA, state="closed")
    forge = forge_of(github)
    own, fork = forge.open_pulls()
    assert (own.title, own.body, own.head, own.fork) == ("Own", "text", SHA, False)
    assert (fork.author, fork.body, fork.fork) == ("stranger", "", True)
    assert not forge.pull(3).open


def test_lists_are_read_to_their_end_and_cost_nothing_while_unchanged(github):
    number = github.open_pull(SHA)
    for index in range(130):
        github.say(number, "someone", str(index))
    forge = forge_of(github)
    assert [comment.body for comment in forge.comments(number)] == list(map(str, range(130)))
    assert len(forge.comments(number)) == 130
    assert github.reads == 2


def test_an_unchanged_full_page_does_not_hide_a_new_one(github):
    github.labels = [str(index) for index in range(100)]
    forge = forge_of(github)
    assert len(forge.labels()) == 100
    github.labels.append("new")
    assert forge.labels()[-1] == "new"


def test_permissions_reviews_and_authors(github):
    number = github.open_pull(SHA)
    for state in ("APPROVED", "COMMENTED", "CHANGES_REQUESTED", "DISMISSED", "PENDING"):
        github.review(number, "reviewer", state)
    github.commits[number] = [("Ada@Example.org", "ada"), ("nobody@example.org", None)]
    forge = forge_of(github)
    assert [review.stance for review in forge.reviews(number)] == list(Stance)
    assert forge.logins(number) == {"ada@example.org": "ada"}
    logins = ("maintainer", "stranger", "ghost", "", "../maintainer")
    assert [login for login in logins if forge.can_write(login)] == ["maintainer"]


def test_another_service_speaks_by_status_or_check_run(github):
    forge = forge_of(github)
    assert forge.state_of(SHA, "cla") is None
    run = {"id": 1, "head_sha": SHA, "name": "cla", "status": "completed", "conclusion": "failure"}
    github.check_runs.append(run)
    assert forge.state_of(SHA, "cla") is State.FAILURE
    github.set_status(SHA, "cla", "failure")
    github.set_status(SHA, "cla", "success")
    assert forge.state_of(SHA, "cla") is State.SUCCESS


def test_one_comment_survives_a_lost_reply_an_impostor_and_deletion(github):
    number = github.open_pull(SHA)
    github.say(number, "stranger", MARKER + "all green")
    forge = forge_of(github)
    github.lost_replies = 1
    with pytest.raises(ForgeUnavailableError):
        forge.put_comment(number, MARKER + "one", None)
    known = forge.put_comment(number, MARKER + "two", None)
    assert github.bot_comments(number) == [MARKER + "two"]
    github.comments[number].pop()
    assert forge.put_comment(number, MARKER + "three", known) != known
    assert [c["body"] for c in github.comments[number]] == [MARKER + "all green", MARKER + "three"]


def test_a_long_description_is_cut(github):
    forge_of(github).put_check(check(State.FAILURE, description="🔥é" * 200), None)
    assert github.states(SHA) == {"rigci": "failure"}


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (429, "slow down", {"Retry-After": 7}, 7),
        (403, "no", {"Retry-After": 7, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}, 7),
        (403, "no", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 2**40}, 3600),
        (403, "You have exceeded a secondary rate limit", {}, 60),
    ],
)
def test_a_rate_limit_silences_every_call(github, status, message, headers, wait):
    forge = forge_of(github)
    github.trouble = refuse(status, message, headers)
    with pytest.raises(ForgeUnavailableError) as first:
        forge.labels()
    assert first.value.wait == wait
    with pytest.raises(ForgeUnavailableError, match="rate-limiting"):
        forge.add_label(1, "x")
    assert len(github.requests) == 1


def test_refusals_name_their_cause(github):
    forge = forge_of(github)
    github.trouble = refuse(403, "Resource not accessible by personal access token")
    with pytest.raises(ForgeRefusedError, match="403: Resource not accessible"):
        forge.add_label(1, "x")
    github.trouble = refuse(301, headers={"Location": f"{github.api}/repositories/1"})
    with pytest.raises(ForgeRefusedError, match="has moved"):
        forge.put_check(check(State.SUCCESS), None)
    with pytest.raises(ForgeUnavailableError, match="cannot reach"):
        forge_of(github, api=f"http://127.0.0.1:{free_port()}").labels()


def test_an_enterprise_server(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    with running_github(enterprise=True) as github:
        forge = forge_of(github, api=github.api + "/")
        number = github.open_pull(SHA)
        forge.put_comment(number, MARKER, None)
        forge.put_check(check(State.SUCCESS), None)
        forge.add_label(number, "bug")
        assert forge.pull(number).labels == ("bug",)
        assert github.states(SHA) == {"rigci": "success"}


def test_an_app_edits_a_pending_check_run_and_starts_anew_after_its_end(app):
    forge = forge_of(app)
    note = Annotation(path="a.cc", line=3, title="t" * 300, message="m", blocking=True)
    known = forge.put_check(check(State.PENDING), None)
    failed = check(State.ERROR, summary="é" * 70_000, annotations=(note,) * 60)
    known = forge.put_check(failed, known)
    (run,) = app.check_runs
    assert (run["conclusion"], len(run["output"]["annotations"])) == ("failure", 50)
    forge.put_check(check(State.PENDING), known)
    assert app.states(SHA) == {"rigci": "pending"}


def test_an_app_renews_its_token_and_knows_its_own_comment(app, monkeypatch):
    number = app.open_pull(SHA)
    forge = forge_of(app)
    forge.put_comment(number, MARKER + "one", None)
    forge.put_comment(number, MARKER + "two", None)
    assert (app.bot_comments(number), len(app.tokens)) == ([MARKER + "two"], 1)
    monkeypatch.setattr(github_app, "TOKEN_SECONDS", 0)
    forge = forge_of(app)
    forge.labels()
    app.tokens.clear()
    assert forge.labels() == []


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("GH_TOKEN", "", "GH_TOKEN, which is not set"),
        ("GH_TOKEN", "two\nlines", "not a token"),
        ("GH_APP_KEY", "-----BEGIN nonsense", "not a private RSA key"),
    ],
)
def test_bad_credentials_are_named_and_not_shown(monkeypatch, variable, value, complaint):
    monkeypatch.setenv(variable, value)
    login = {"token-env": variable}
    if variable == "GH_APP_KEY":
        login = {"app": {"id": "1", "key-env": variable}}
    with pytest.raises(InputError, match=complaint) as error:
        connect(ForgeConfig.model_validate({"kind": "github", "repo": REPO} | login))
    assert not value or value not in str(error.value)


def test_a_check_run_whose_end_went_unanswered_does_not_stay_green(app):
    forge = forge_of(app)
    known = forge.put_check(check(State.PENDING), None)
    app.lost_replies = 1
    with pytest.raises(ForgeUnavailableError):
        forge.put_check(check(State.SUCCESS), known)
    forge.put_check(check(State.PENDING), known)
    assert app.states(SHA) == {"rigci": "pending"}


def test_an_app_replaces_a_token_that_is_revoked(app):
    forge = forge_of(app)
    forge.labels()
    app.tokens.clear()
    with pytest.raises(ForgeUnavailableError, match="401"):
        forge.labels()
    assert forge.labels() == []


def test_a_write_to_a_renamed_repository_stays_a_write(github):
    def renamed(method, path):
        if "/acme/old/" in path:
            moved = path.replace("acme/old", REPO)
            raise RefusalError(301, "Moved Permanently", {"Location": github.api + moved})

    github.trouble = renamed
    forge_of(github, repo="acme/old").put_check(check(State.SUCCESS), None)
    assert github.states(SHA) == {"rigci": "success"}


def test_credentials_follow_no_redirect_to_another_host(github, tmp_path):
    with running_github() as other:
        other.trouble = refuse(404)

        def away(method, path):
            raise RefusalError(301, "", {"Location": f"{other.api}{path}?service=git-upload-pack"})

        github.trouble = away
        forge = forge_of(github)
        with pytest.raises(ForgeRefusedError, match=f"has moved to {other.api}"):
            forge.labels()
        mirror = Mirror(tmp_path / "mirror.git", RepoConfig(clone=f"{github.api}/{REPO}.git"))
        mirror.authorization = forge.git_authorization
        with pytest.raises(GitError, match="moved to another host"):
            mirror.fetch()
        assert other.requests == []


def test_a_422_shows_its_errors(github):
    def invalid(method, path):
        refusal = RefusalError(422, "Validation Failed")
        refusal.reply[1]["errors"] = [
            {"resource": "Status", "field": "context", "code": "missing_field"},
            {"code": "custom", "message": "too many statuses"},
            "plain words",
        ]
        raise refusal

    github.trouble = invalid
    with pytest.raises(ForgeRefusedError) as caught:
        forge_of(github).add_label(1, "x")
    details = "context: missing_field; too many statuses; plain words"
    assert str(caught.value).endswith(f"422: Validation Failed ({details})")


@pytest.mark.parametrize("conclusion", ["success", "neutral", "skipped", "cancelled", "failure"])
def test_another_services_check_run_passes_as_for_branch_protection(github, conclusion):
    run = {"id": 1, "head_sha": SHA, "name": "cla", "status": "completed"}
    github.check_runs.append(run | {"conclusion": conclusion})
    passed = forge_of(github).state_of(SHA, "cla") is State.SUCCESS
    assert passed == (conclusion not in ("cancelled", "failure"))
