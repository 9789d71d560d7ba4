import pytest

from rigci.flows.errors import RigciError
from rigci.flows.git import GitError, run_git


def test_neither_a_hook_nor_an_enclosing_git_has_a_say(repo, tmp_path, monkeypatch):
    head = repo.commit({"a": "1"})
    repo.write({".git/hooks/post-checkout": "#!/bin/sh\ntouch hooked"})
    (repo.path / ".git/hooks/post-checkout").chmod(0o755)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "another"))
    run_git("checkout", "--detach", cwd=repo.path)
    assert run_git("rev-parse", "HEAD", cwd=repo.path).decode().strip() == head
    assert not (repo.path / "hooked").exists()


def test_a_failure_is_in_gits_words_without_credentials(repo):
    with pytest.raises(GitError, match=r"'https://example\.org/r' is not a git command"):
        run_git("https://ada:hunter2@example.org/r", cwd=repo.path)


def test_a_missing_git_is_not_taken_for_an_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RigciError, match="git is not installed") as caught:
        run_git("--version")
    assert not isinstance(caught.value, GitError)
