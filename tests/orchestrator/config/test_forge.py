import pytest

from rigci.flows.errors import InputError
from rigci.flows.yamlfile import load_model
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.forges.connect import serves_git

TOKEN = "token-env: T"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"forge: {{kind: gitlab, repo: a/b, {TOKEN}}}", "github"),
        (f"forge: {{kind: github, repo: runtime, {TOKEN}}}", "OWNER/NAME"),
        (f"forge: {{kind: github, repo: a/b, api: api.github.com, {TOKEN}}}", "https://"),
        (f"forge: {{kind: gitea, repo: a/b, {TOKEN}}}", "/api/v1"),
        ("forge: {kind: github, repo: a/b}", "token-env"),
        ("forge: {kind: github, repo: a/b, app: {id: 1}}", "key-env"),
        ("checks: {cla: {url: 'https://example.org'}}", "signers"),
        ("checks: {label: {prefix: ''}}", "prefix"),
        ("checks: {reviews: -1}", "reviews"),
        ("links: [{keyword: Bug, url: 'https://example.org'}]", "{id}"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, complaint):
    with pytest.raises(InputError, match=r"server\.yml:2") as error:
        load_model(f"clone: x\n{text}\n".encode(), "server.yml", RepoConfig)
    assert complaint in str(error.value)


@pytest.mark.parametrize(
    ("clone", "served"),
    [
        ("https://github.com/acme/runtime.git", True),
        ("http://github.com/acme/runtime.git", False),
        ("https://ada:secret@github.com/acme/runtime.git", False),
        ("https://mirror.example.org/acme/runtime.git", False),
        ("git@github.com:acme/runtime.git", False),
    ],
)
def test_git_gets_the_credential_only_on_the_forges_own_host(clone, served):
    settings = {"kind": "github", "repo": "acme/runtime", "token-env": "TOKEN"}
    assert serves_git(ForgeConfig.model_validate(settings), clone) is served
