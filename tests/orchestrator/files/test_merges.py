"""The merge depends on the two commits alone."""

import shutil

import pytest

from rigci.flows.errors import InputError
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.files.merges import Merge, line_on_head, merge
from rigci.orchestrator.files.mirrors import Mirror
from tests.repos import Repo


def lines(*words):
    return "".join(f"{word}\n" for word in words)


@pytest.fixture
def diverge(tmp_path):
    def make(start, on_main, on_change):
        repo = Repo(tmp_path / "project")
        repo.commit(start)
        repo.git("branch", "change")
        tip = repo.commit(on_main)
        repo.git("switch", "-q", "change")
        head = repo.commit(on_change)
        mirror = Mirror(tmp_path / "mirror.git", RepoConfig(clone=str(repo.path)))
        mirror.fetch()
        return mirror, tip, head

    return make


def test_two_servers_make_the_same_merge_at_any_time(diverge, tmp_path, monkeypatch):
    mirror, tip, head = diverge({"a": "1"}, {"b": "2"}, {"c": "3"})
    made = merge(mirror, tip, head).commit
    assert list(mirror.files(made)) == ["a", "b", "c"]
    assert mirror.git("rev-parse", f"{made}^@").split() == [tip, head]
    assert mirror.git("log", "-1", "--format=%ct", made) == max(
        mirror.git("log", "--no-walk", "--format=%ct", tip, head).split()
    )
    other = Mirror(tmp_path / "other.git", mirror.config)
    other.fetch()
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Somebody Else")
    assert merge(other, tip, head).commit == made
    assert merge(mirror, tip, made) == Merge()


def test_no_merge_driver_runs(diverge, tmp_path, monkeypatch):
    start = {".gitattributes": "* merge=mine", "näme with\nbreak": "1"}
    mirror, tip, head = diverge(start, {"näme with\nbreak": "2"}, {"näme with\nbreak": "3"})
    ran = tmp_path / "ran"
    config = tmp_path / "gitconfig"
    config.write_text(f'[merge]\ndefault = mine\n[merge "mine"]\ndriver = touch {ran}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    assert merge(mirror, tip, head) == Merge(conflicts=("näme with\nbreak",))
    assert not ran.exists()
    mirror.git("merge-tree", "--write-tree", tip, head)
    assert ran.exists()


def test_a_conflict_of_folders_names_a_path(diverge):
    start = {"src/a": lines(*"abc"), "src/b": lines(*"def")}
    split = {"src/a": None, "src/b": None, "x/a": start["src/a"], "y/b": start["src/b"]}
    assert merge(*diverge(start, split, {"src/new": "1"})) == Merge(conflicts=("src",))


def test_a_git_that_is_too_old_is_named(diverge, tmp_path, monkeypatch):
    commits = diverge({"a": "1"}, {"b": "2"}, {"c": "3"})
    old = f"""#!/bin/sh
case "$*" in *merge-tree*) echo "usage: git merge-tree <base-tree>" >&2; exit 129;; esac
exec {shutil.which("git")} "$@"
"""
    Repo(tmp_path / "bin").write({"git": old})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(InputError, match=r"install git 2\.38 or later .* `test: head`"):
        merge(*commits)


def test_lines_are_numbered_as_on_the_head(diverge):
    on_main = {"f": lines("new", *"abdeFgh"), "theirs": "1"}
    mirror, tip, head = diverge({"f": lines(*"abcdefgh")}, on_main, {"f": lines(*"abcdefghi")})
    made = merge(mirror, tip, head).commit
    found = [line_on_head(mirror, made, head, "f", line) for line in range(1, 10)]
    assert found == [None, 1, 2, 4, 5, None, 7, 8, 9]
    assert line_on_head(mirror, made, head, "theirs", 1) is None
