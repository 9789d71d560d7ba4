import os
import subprocess

import pytest

from rigci import home
from rigci.checkout import LocalCheckout, copy_commit, find_flow, git, line, snapshot
from rigci.flows.errors import InputError, NotFoundError
from tests.repos import Repo
from tests.rigci.commands import state_of

FLOW = "jobs: {a: {steps: [{run: 'true'}]}}\n"


@pytest.fixture
def mirror(tmp_path):
    git(tmp_path, "init", "--bare", "mirror.git")
    return tmp_path / "mirror.git"


def take(folder, mirror, replace=None, without=None):
    """Snapshot, and check that the checkout is untouched and the mirror whole."""
    checkout = LocalCheckout.find(folder)
    before = state_of(checkout.root), state_of(checkout.common)
    commit = snapshot(checkout, mirror, replace=replace or {}, without=without or mirror)
    assert (state_of(checkout.root), state_of(checkout.common)) == before
    git(mirror, "fsck", "--connectivity-only")
    return commit


def files(mirror, commit):
    names = git(mirror, "ls-tree", "-rz", "--name-only", commit).split(b"\0")[:-1]
    return {
        name: git(mirror, "show", f"{commit}:{name}").decode() for name in map(os.fsdecode, names)
    }


def test_a_clean_tree_is_head_itself(repo, mirror):
    head = repo.commit({"a": "1", ".gitignore": "build/"})
    repo.write({"build/out": "ignored"})
    assert take(repo.path, mirror) == head


def test_holds_every_kind_of_change_and_nothing_ignored(repo, mirror):
    head = repo.commit({"kept": "1", "edited": "1", "gone": "1", ".gitignore": "*.o"})
    repo.write({"staged": "2", "forced.o": "3", "intended": "4"})
    # Older than the index, so that git trusts its entries and does not hash the files again.
    for name in ("staged", "forced.o"):
        os.utime(repo.path / name, (1, 1))
    repo.git("add", "-f", "staged", "forced.o")
    repo.git("add", "-N", "intended")
    repo.write({"edited": "5", "gone": None, "sub/né w\n": "6", "x.o": "7", "tool": "#!/bin/sh"})

    commit = take(repo.path / "sub", mirror)

    assert files(mirror, commit) == {
        ".gitignore": "*.o",
        "kept": "1",
        "staged": "2",
        "forced.o": "3",
        "intended": "4",
        "edited": "5",
        "sub/né w\n": "6",
        "tool": "#!/bin/sh",
    }
    assert git(mirror, "ls-tree", commit, "tool").startswith(b"100755")
    assert line(git(mirror, "rev-parse", f"{commit}^")) == head
    assert take(repo.path, mirror) == commit


def test_holds_the_edits_that_git_was_told_to_overlook(repo, mirror):
    repo.commit({"assumed": "1", "gone": "1", "skipped": "1", "both": "1"})
    repo.git("update-index", "--assume-unchanged", "assumed", "gone", "both")
    repo.git("update-index", "--skip-worktree", "skipped", "both")
    edits = {"assumed": "22", "skipped": "33", "both": "44"}
    repo.write({**edits, "gone": None})
    assert files(mirror, take(repo.path, mirror)) == edits


def test_line_ends_that_git_would_not_commit(repo, mirror):
    repo.commit()
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.safecrlf", "true")
    repo.write({"a": "1\n"})
    assert files(mirror, take(repo.path, mirror)) == {"a": "1\n"}


def test_a_sparse_checkout_runs_whole(repo, mirror):
    head = repo.commit({"in/a": "1", "out/b": "2", "out/c": "3"})
    repo.git("sparse-checkout", "set", "in")
    assert take(repo.path, mirror) == head
    edits = {"out/c": "44", "new/d": "5"}
    repo.write(edits)
    assert files(mirror, take(repo.path, mirror)) == {"in/a": "1", "out/b": "2", **edits}


@pytest.mark.parametrize("staged", [False, True])
def test_a_repository_with_no_commit(repo, mirror, staged):
    repo.write({"a": "1"})
    os.utime(repo.path / "a", (1, 1))
    if staged:
        repo.git("add", "a")
    assert files(mirror, take(repo.path, mirror)) == {"a": "1"}


def test_a_detached_worktree_belongs_to_its_repository(repo, mirror, tmp_path):
    first = repo.commit({"a": "1"})
    repo.commit({"a": "2"})
    repo.git("worktree", "add", "--detach", str(tmp_path / "other"), first)
    (tmp_path / "other" / "b").write_text("3")

    assert files(mirror, take(tmp_path / "other", mirror)) == {"a": "1", "b": "3"}
    other = LocalCheckout.find(tmp_path / "other")
    assert (other.main.name, other.branch()) == ("project", None)
    assert other.common == LocalCheckout.find(repo.path).common


def test_a_shallow_clone_and_its_deepening(repo, mirror, tmp_path):
    first = repo.commit({"a": "1"})
    head = repo.commit({"a": "2"})
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), str(tmp_path / "shallow"))
    assert take(tmp_path / "shallow", mirror) == head
    (tmp_path / "shallow" / "b").write_text("3")
    assert files(mirror, take(tmp_path / "shallow", mirror)) == {"a": "2", "b": "3"}

    git(tmp_path / "shallow", "fetch", "-q", "--unshallow")
    copy_commit(LocalCheckout.find(tmp_path / "shallow"), mirror, first)
    take(tmp_path / "shallow", mirror)
    assert line(git(mirror, "merge-base", head, first)) == first


def test_a_partial_clone_runs_without_its_history(repo, mirror, tmp_path):
    first = repo.commit({"a": "1"})
    repo.commit({"a": "2"})
    repo.git("config", "uploadpack.allowFilter", "true")
    partial = tmp_path / "partial"
    repo.git("clone", "-q", "--filter=blob:none", repo.path.as_uri(), str(partial))
    assert files(mirror, take(partial, mirror)) == {"a": "2"}
    with pytest.raises(InputError, match="git fetch --refetch --no-filter"):
        copy_commit(LocalCheckout.find(partial), mirror, first)

    git(partial, "fetch", "--refetch", "--no-filter")
    copy_commit(LocalCheckout.find(partial), mirror, first)
    assert files(mirror, first) == {"a": "1"}


def test_a_merge_in_conflict(repo, mirror):
    repo.commit({"a": "1\n"})
    repo.git("switch", "-qc", "other")
    repo.commit({"a": "2\n", "b": "new\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"a": "3\n"})
    subprocess.run(["git", "merge", "other"], cwd=repo.path, capture_output=True)
    found = files(mirror, take(repo.path, mirror))
    assert found["a"].startswith("<<<<<<<")
    assert found["b"] == "new\n"


@pytest.mark.parametrize("ignored", ["", "home/"])
def test_local_runs_kept_inside_the_checkout_are_left_out(repo, mirror, ignored):
    head = repo.commit({".gitignore": ignored})
    repo.write({"home/rigci.db": "x"})
    assert take(repo.path, mirror, without=repo.path / "home") == head
    with pytest.raises(InputError, match="RIGCI_HOME is the checkout"):
        take(repo.path, mirror, without=repo.path)


def test_hooks_and_signing_are_not_involved(repo, mirror, monkeypatch):
    repo.commit({"a": "1"})
    repo.write({".git/hooks/post-index-change": "#!/bin/sh\ntouch hooked", "b": "2"})
    repo.git("config", "core.splitIndex", "true")
    monkeypatch.setenv("GIT_DIR", str(repo.path / ".git"))
    assert files(mirror, take(repo.path, mirror)) == {"a": "1", "b": "2"}


def test_an_ignored_flow_is_in_the_snapshot(repo, mirror):
    repo.commit({".gitignore": ".rigci"})
    repo.write({".rigci/mine.yml": FLOW})
    chosen = find_flow(LocalCheckout.find(repo.path), "mine")
    assert files(mirror, take(repo.path, mirror, chosen.files))[".rigci/mine.yml"] == FLOW


def test_a_flow_from_elsewhere_replaces_its_namesake(repo, mirror, tmp_path):
    repo.commit({".rigci/old.yml": f"name: ci\n{FLOW}"})
    (tmp_path / "ci.yaml").write_text(FLOW)
    chosen = find_flow(LocalCheckout.find(repo.path), str(tmp_path / "ci.yaml"))
    assert chosen.flow.name == "ci"
    assert files(mirror, take(repo.path, mirror, chosen.files)) == {".rigci/ci.yaml": FLOW}


@pytest.mark.parametrize("given", ["ci", "a", "a.yml", ".rigci/a.yml", "./.rigci/a.yml"])
def test_ways_to_name_a_flow(repo, mirror, monkeypatch, given):
    head = repo.commit({".rigci/a.yml": f"name: ci\n{FLOW}"})
    monkeypatch.chdir(repo.path)
    chosen = find_flow(LocalCheckout.find(repo.path), given)
    assert chosen.flow.name == "ci"
    assert take(repo.path, mirror, chosen.files) == head


def test_what_is_not_there_is_named(repo, tmp_path):
    repo.commit({".rigci/a.yml": FLOW})
    checkout = LocalCheckout.find(repo.path)
    with pytest.raises(NotFoundError, match="the flows are a"):
        find_flow(checkout, "b")
    with pytest.raises(NotFoundError, match=r"no file other/a\.yml"):
        find_flow(checkout, "other/a.yml")
    with pytest.raises(NotFoundError, match="no branch, tag or commit '--all'"):
        checkout.resolve("--all")
    with pytest.raises(InputError, match="not in a git repository"):
        LocalCheckout.find(tmp_path)
    git(tmp_path, "init", "--object-format=sha256", "newer")
    with pytest.raises(InputError, match="uses sha256"):
        LocalCheckout.find(tmp_path / "newer")


def test_checkouts_with_one_folder_name_are_different_repositories(tmp_path):
    def name(folder):
        checkout = LocalCheckout.find(Repo(tmp_path / folder).path)
        return home.register(
            tmp_path,
            identity=str(checkout.common),
            name=checkout.main.name,
            origin=str(checkout.root),
        )

    folders = ["a/app", "b/app", "a/app", "c/App", "my app?", "…"]
    assert list(map(name, folders)) == ["app", "app-2", "app", "App-3", "my-app", "project"]
    assert home.repositories(tmp_path)["app-2"] == str(tmp_path / "b/app")


def test_the_mirror_has_exactly_the_checkouts_tags(repo, mirror):
    first = repo.commit()
    repo.commit()
    for change in ("v1", "-am Two v2", f"-f v1 {first}", "-fam One v1", "-d v2", "v2/final"):
        repo.git("tag", *change.split())
        take(repo.path, mirror)
        assert line(git(mirror, "show-ref", "--tags")) == repo.git("show-ref", "--tags")
