import os
import shutil

import pytest

from rigci.flows.git import GitError
from rigci.flows.wire.spec import Trust
from rigci.workers.workspace.checkout import Checkout
from rigci.workers.workspace.git import Git
from rigci.workers.workspace.mirror import WorkerMirror
from rigci.workers.workspace.workdir import Workdir
from tests.programs import need
from tests.repos import Repo
from tests.workers.bench import assignment
from tests.workers.pair import Pair

STATE = "git status --porcelain --ignored; git ls-files -s -- ':!.rigci' | cut -c1-6,50-"


@pytest.fixture
def pair(tmp_path):
    with Pair(tmp_path) as pair:
        pair.worker()
        yield pair


def test_a_workspace_is_a_git_checkout_with_history(pair):
    pair.repo.commit(message="First")
    lines = pair.output('test "$(git rev-parse HEAD)" = $RIGCI_COMMIT', "git log --format=%s; pwd")
    assert lines[:2] == ["Change", "First"]
    assert lines[2].endswith("/project")


def test_whatever_a_job_did_the_next_starts_clean(pair):
    files = {".gitignore": "build\n", "a": "one\n", "b": "two\n", "dir/c": "three\n", "d": "4\n"}
    marker = pair.folder / "hook-ran"
    modes = "stat -c %a . kept kept/deep"
    clean = pair.output(STATE, modes, files={**files, "kept/deep/e": "5"})
    pair.output(
        f"""
        echo ONE > a; chmod +x d; rm -r b dir; ln -s /nowhere dir
        mkdir -p build/locked; touch build/locked/x new; chmod 500 build/locked kept/deep
        git init -q nested; git add new; git update-index --skip-worktree a
        git config core.fsmonitor 'touch {marker}'; git config filter.x.smudge 'touch {marker}'
        echo '* filter=x' > .git/info/attributes; touch .git/index.lock
        """
    )
    assert pair.output(STATE, modes, "cat a b dir/c") == [*clean, "one", "two", "three"]
    assert not marker.exists()


def test_only_changed_files_are_written_and_only_new_commits_are_fetched(pair):
    look = "stat -c '%i %y' same; cat changed"
    first = pair.output(look, files={"same": "x" * 10, "changed": "1\n"})
    assert pair.output("ls -A", checkout=False) == []
    assert pair.output(look, files={"changed": "2\n"}) == [first[0], "2"]
    assert pair.client.wait(pair.client.trigger("project", "flow")["id"])["status"] == "passed"
    assert len(list(pair.folder.glob("work/repos/*/*/mirror/objects/pack/*.pack"))) == 2


def test_an_unchanged_file_follows_changed_attributes(pair):
    assert pair.output("wc -c < dir/a", files={"dir/a": "1\n"}) == ["2"]
    assert pair.output("wc -c < dir/a", files={"dir/.gitattributes": "a eol=crlf"}) == ["3"]
    assert pair.output("wc -c < dir/a", files={"dir/.gitattributes": None}) == ["2"]


def test_a_damaged_mirror_is_fetched_again(pair):
    pair.output("true", files={"a": "kept\n"})
    for pack in pair.folder.glob("work/repos/*/*/mirror/objects/pack/*.pack"):
        pack.unlink()
    job = pair.job("cat a")
    assert (pair.printed(job), len(job["attempts"])) == (["kept"], 1)


def test_a_broken_download_of_source_is_repeated(pair):
    pair.proxy.break_once("/source", after=5000)
    big = "".join(f"{n * n * n}\n" for n in range(30_000))
    assert pair.output("wc -l < big", files={"big": big}) == ["30000"]
    assert not pair.proxy.armed


def test_many_packs_are_joined(pair, monkeypatch):
    monkeypatch.setattr("rigci.workers.workspace.mirror._MOST_PACKS", 1)
    for number in "123":
        assert pair.output("cat n", files={"n": number}) == [number]
    assert len(list(pair.folder.glob("work/repos/*/*/mirror/objects/pack/*.pack"))) == 1


def test_a_shallow_repository(tmp_path):
    deep = Repo(tmp_path / "deep")
    deep.commit()
    deep.commit()
    deep.git("clone", "-q", "--depth=1", f"file://{deep.path}", str(tmp_path / "project"))
    with Pair(tmp_path) as pair:
        pair.worker()
        assert pair.output("git rev-list --count HEAD") == ["2"]


def add_submodule(repo, url, path):
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", url, path)
    repo.commit()


def test_submodules(pair):
    inner, outer = Repo(pair.folder / "inner"), Repo(pair.folder / "outer")
    inner.commit({"f": "inner\n"})
    outer.commit({"f": "outer\n"})
    add_submodule(outer, "../inner", "in")
    add_submodule(pair.repo, "../outer", "third party/out")
    look = (
        "cd third*/out; cat f in/f; git status --porcelain; echo x | tee f in/f in/new >/dev/null"
    )
    for _ in range(2):
        assert pair.output(look, checkout={"submodules": True}) == ["outer", "inner"]
    assert pair.output("ls -A third*/out") == []

    unpushed = Repo(pair.repo.path / "third party/out")
    unpushed.commit({"f": "unpushed\n"})
    assert pair.output(look, checkout={"submodules": True}) == ["unpushed", "inner"]

    unpushed.commit({"f": "lost\n"})
    pair.repo.commit()
    shutil.rmtree(pair.repo.path / ".git/modules")
    (unpushed.path / ".git").unlink()
    job = pair.job("true", checkout={"submodules": True})
    assert job["status"] == "error"
    assert "submodule third party/out: its repository lacks that commit" in job["message"]


def test_an_unpushed_commit_of_a_nested_submodule_in_a_linked_worktree(pair):
    inner, outer = Repo(pair.folder / "inner"), Repo(pair.folder / "outer")
    inner.commit()
    add_submodule(outer, "../inner", "in")
    add_submodule(pair.repo, "../outer", "out")
    tree = pair.folder / "tree"
    pair.repo.git("worktree", "add", "-qb", "topic", str(tree))
    update = ("submodule", "update", "--init", "--recursive")
    pair.repo.git("-C", str(tree), "-c", "protocol.file.allow=always", *update)
    for path, files in (("out/in", {"f": "unpushed\n"}), ("out", {}), (".", {})):
        Repo(tree / path).commit(files)
    pair.repo.git("merge", "-q", "topic")
    pair.repo.git("submodule", "deinit", "-f", "out")
    assert pair.output("cat out/in/f", checkout={"submodules": True}) == ["unpushed"]


class Channel:
    """A server with no tags, and nothing that the mirror lacks."""

    def transfer(self, download, stop):
        return b"", []


def test_a_fork_starts_from_the_branch_mirror_and_cannot_name_a_local_submodule(tmp_path):
    private, project = Repo(tmp_path / "private"), Repo(tmp_path / "project")
    private.commit({"key": "private"})
    add_submodule(project, str(private.path), "stolen")
    commit = project.commit({"own": "text"})
    workdir, git = Workdir(tmp_path / "work"), Git({"PATH": "/usr/bin:/bin"}, lambda: False)
    fork = assignment(
        commit=commit,
        origin=str(project.path),
        trust=Trust(pull=1, fork=True),
        job={"submodules": True},
    )
    with workdir.slot(fork) as slot:
        slot.prepare(checkout=True)
        WorkerMirror(slot.branch_mirror, git).fetch_from(commit, [str(project.path)], [])
        with pytest.raises(GitError, match="transport 'file' not allowed"):
            Checkout(fork, slot, Channel(), git).run()
    assert (slot.workspace / "own").exists()
    assert not (slot.workspace / "stolen/key").exists()


@pytest.mark.parametrize("submodules", [False, True])
def test_nothing_stays_as_nested_repositories_come_and_go(pair, submodules):
    def left(**files):
        look = "find . -path ./.git -prune -o -path ./real/.git -prune -o -path './*/*' -print"
        litter = "for d in dep src; do git init -q $d; touch $d/built.o; mkfifo $d/pipe; done"
        lines = pair.output(look, litter, files=files, checkout={"submodules": submodules})
        return sorted(line[2:] for line in lines if ".rigci" not in line)

    Repo(pair.repo.path / "dep").commit()
    assert left(**{"src/a": "a"}) == left() == ["src/a"]
    Repo(pair.folder / "real").commit()
    add_submodule(pair.repo, "../real", "real")
    assert left() == ["src/a"]
    pair.repo.git("rm", "-q", "--cached", "dep")
    shutil.rmtree(pair.repo.path / "dep/.git")
    assert left(**{"dep/b": "b"}) == ["dep/b", "src/a"]


def test_tags_are_those_of_a_clone_as_they_are_added_moved_and_deleted(pair):
    def check():
        run = pair.client.wait(pair.client.trigger("project", "flow")["id"])
        expected = [repo.git("show-ref", "--tags", "-d"), repo.git("describe", "--always")]
        assert pair.printed(run["jobs"][0]) == "\n".join(expected).splitlines()

    repo = pair.repo
    first = repo.commit()
    repo.git("tag", "-am", "One", "v1")
    pair.output(
        "git show-ref --tags -d; git describe --always; git tag mine; git fsck --no-dangling"
    )
    check()
    repo.git("tag", "elsewhere/é", repo.git("commit-tree", "-m", "Apart", "HEAD^{tree}"))
    repo.git("tag", "v2")
    check()
    repo.git("tag", "-fam", "Now annotated", "v2")
    check()
    repo.git("tag", "-fam", "Moved", "v2", first)
    repo.git("tag", "-d", "v1", "elsewhere/é")
    repo.git("tag", "elsewhere")
    check()


def test_a_submodule_has_its_tags(pair):
    inner = Repo(pair.folder / "inner")
    inner.commit()
    inner.git("tag", "-am", "One", "v1")
    add_submodule(pair.repo, "../inner", "in")
    assert pair.output("git -C in describe", checkout={"submodules": True}) == ["v1"]


def with_lfs(repo, files):
    need("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.commit(files)
    assert "oid sha256:" in repo.git("show", f"HEAD:{next(iter(files))}")


def test_lfs_files_are_real_though_the_workers_user_never_set_lfs_up(pair, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    with_lfs(pair.repo, {"a.bin": "one\n", "b.bin": "two\n"})
    look = "cat *.bin; touch a.bin; git status --porcelain"
    assert pair.output(look) == ["one", "two"]
    assert pair.output(look, files={"b.bin": "three\n"}) == ["one", "three"]


def test_lfs_files_of_a_submodule_are_real(pair):
    with_lfs(Repo(pair.folder / "inner"), {"a.bin": "one\n"})
    add_submodule(pair.repo, "../inner", "in")
    assert pair.output("cat in/a.bin", checkout={"submodules": True}) == ["one"]


def test_an_lfs_file_that_cannot_be_had_fails_the_checkout(pair, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.runs.advance.REDOS", 0)
    with_lfs(pair.repo, {"a.bin": "one\n"})
    os.utime(pair.repo.path / "a.bin", (1, 1))
    pair.repo.commit()
    shutil.rmtree(pair.repo.path / ".git/lfs/objects")
    job = pair.job("true")
    assert job["status"] == "error"
    assert "cannot get the files in Git LFS" in job["message"]
    assert "a.bin" in job["message"]

    note, *_ = pair.output("true", files={".lfsconfig": "[lfs]\nfetchexclude = a.bin\n"})
    assert note == "rigci: .lfsconfig leaves 1 of the files in Git LFS as pointers, such as a.bin"

    monkeypatch.setattr(Git, "has_lfs", False)
    assert "a.bin is in Git LFS, and this worker has no git-lfs" in pair.job("true")["message"]
